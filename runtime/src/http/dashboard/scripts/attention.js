// What someone who has just been woken reads first: the count of each state, and which jobs are behind and why.

import { badge, byId, element, linkTo, quiet, render } from "./dom.js";
import { counted, duration, percent, scanned, whole } from "./format.js";

/** @type {State[]} The worst first. */
export const STATES = ["failed", "log", "paused", "snapshot", "live"];

/** @param {Status} status */
export function drawSummary({ jobs, epoch }) {
  const counts = STATES.map((state) => ({ state, count: jobs.filter((job) => job.state === state).length }));
  render(
    byId("summary"),
    ...counts.map(({ state, count }) => count > 0 && badge(state, `${count} ${state}`)),
    quiet(`${counted(jobs.length, "job")} · epoch ${whole(epoch)}`),
  );
  document.title = counts[0].count > 0 ? `${counts[0].count} failed · Weir` : "Weir";
}

/** @param {Job[]} jobs */
export function drawAttention(jobs) {
  // Causes come before the jobs that they hold back.
  const behind = new Set(jobs.filter((job) => job.state !== "live").map((job) => job.name));
  /** @param {Job} job */
  const rankOf = (job) =>
    STATES.indexOf(job.state) + (job.inputs.some((input) => behind.has(input)) ? STATES.length : 0);
  const troubled = jobs
    .flatMap((job) => [
      ...(job.state !== "live" || job.error || job.waiting_on ? [{ job, label: job.name }] : []),
      ...(job.replacement ? [{ job: job.replacement, label: `${job.name} (new)` }] : []),
    ])
    .sort((one, other) => rankOf(one.job) - rankOf(other.job));
  const lines = troubled.map(({ job, label }) => {
    const reason = job.error ?? (job.waiting_on ? `Waiting on ${job.waiting_on}` : "Catching up");
    const lag = job.lag_seconds > 0 && `${duration(job.lag_seconds)} behind`;
    return element(
      "a",
      { href: linkTo(job.name), title: reason },
      element("span", {}, badge(job.state)),
      element("strong", {}, label),
      element("span", {}, reason),
      quiet(job.backfill ? `${percent(scanned(job.backfill))} scanned` : lag),
    );
  });
  render(byId("attention"), ...lines);
}
