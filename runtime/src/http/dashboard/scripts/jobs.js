// Every job in a table, which sorts by any column.

import { STATES } from "./attention.js";
import { badge, byId, element, linkTo, quiet, render } from "./dom.js";
import { brief, bytes, duration, percent, whole } from "./format.js";

/** @type {[title: string, value: (job: Job, sample: Sample) => number, show: (value: number) => string][]} */
const FIGURES = [
  ["Rows a second", (_, sample) => sample.rate, brief],
  ["Lag", (job) => job.lag_seconds, duration],
  ["Backpressure", (_, sample) => (sample.blocked < 0.01 ? 0 : sample.blocked), percent],
  ["Rows", (job) => job.rows, whole],
  ["Rejected", (job) => job.rows_rejected, whole],
  ["Memory", (_, sample) => sample.memory, bytes],
  ["Stored", (job) => job.storage_bytes, bytes],
  ["Pinned", (job) => job.pinned_bytes, bytes],
];
const WORDS = ["Job", "Kind", "State"];

let sortColumn = WORDS.indexOf("State");

/** @param {() => void} redraw */
export function sortJobsOnClick(redraw) {
  byId("jobs").addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    sortColumn = Number(target.value);
    redraw();
  });
}

/** @param {Job[]} jobs @param {Job | undefined} selected @param {import("./history.js").Trends} trends */
export function drawJobs(jobs, selected, trends) {
  const rows = jobs.map((job) => {
    const figures = FIGURES.map(([, value]) => value(job, trends.latest(job.name)));
    const keys = [job.name, job.kind, STATES.indexOf(job.state), ...figures.map((figure) => -figure)];
    return { job, figures, key: keys[sortColumn] };
  });
  rows.sort((one, other) => Number(one.key > other.key) - Number(one.key < other.key));
  const headings = [...WORDS, ...FIGURES.map(([title]) => title)].map((title, index) => {
    const isFigure = index >= WORDS.length;
    const order = index === sortColumn && (isFigure ? "descending" : "ascending");
    return element(
      "th",
      { class: isFigure && "number", "aria-sort": order },
      element("button", { value: index }, title),
    );
  });
  const lines = rows.map(({ job, figures }) =>
    element(
      "tr",
      { class: job === selected && "selected" },
      element("td", {}, element("a", { href: linkTo(job.name) }, job.name)),
      element("td", {}, quiet(job.kind)),
      element("td", {}, badge(job.state)),
      ...figures.map((figure, index) =>
        element("td", { class: "number" }, figure ? FIGURES[index][2](figure) : quiet("–")),
      ),
    ),
  );
  render(byId("jobs"), element("table", {}, element("tr", {}, ...headings), ...lines));
}
