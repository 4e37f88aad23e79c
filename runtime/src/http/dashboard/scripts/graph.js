// The graph of jobs.

import { Diagram } from "./diagram.js";
import { bar, byId, element, linkTo, quiet } from "./dom.js";
import { brief, duration, percent, scanned } from "./format.js";

/** With more jobs than this, each gets one line. */
const MAX_ROOMY_JOBS = 20;

const jobDiagram = new Diagram(byId("graph"));

/**
 * @param {Job[]} all @param {Job[]} found Those that match the search. They are drawn with all that is up or down stream.
 * @param {Job | undefined} selected @param {import("./history.js").Trends} trends
 */
export function drawGraph(all, found, selected, trends) {
  const [shown, lit] = [lineage(all, found), selected && lineage(all, [selected])];
  const isCompact = shown.size > MAX_ROOMY_JOBS;
  const nodes = all
    .filter((job) => shown.has(job.name))
    .map((job) => {
      const classes = ["node", job.state, isCompact && "compact", lit && !lit.has(job.name) && "dim"];
      const attributes = {
        class: classes.filter(Boolean).join(" "),
        href: job === selected ? "#/" : linkTo(job.name),
        title: `${job.kind} ${job.name}: ${job.state}`,
        "aria-current": job === selected && "true",
      };
      const content = element("a", attributes, ...jobNode(job, trends.latest(job.name), isCompact));
      return { id: job.name, inputs: job.inputs, content };
    });
  const gap = { across: 48, down: isCompact ? 5 : 16 };
  jobDiagram.draw(nodes, gap, (from, to) => (!lit ? "" : lit.has(from) && lit.has(to) ? "lit" : "dim"));
}

/** Brings the selected job to the middle of the graph if it is out of sight there, and the graph into the window. */
export function revealSelected() {
  const canvas = byId("graph");
  const [view, node] = [
    canvas.getBoundingClientRect(),
    canvas.querySelector("[aria-current]")?.getBoundingClientRect(),
  ];
  if (node && (node.top < view.top || node.bottom > view.bottom || node.left < view.left || node.right > view.right)) {
    canvas.scrollBy(node.left - view.left - (view.width - node.width) / 2, node.top - view.top - view.height / 2);
  }
  if (node && view.top < 0) byId("workspace").scrollIntoView();
}

/** @param {Job} job @param {Sample} sample @param {boolean} isCompact */
function jobNode(job, sample, isCompact) {
  const scan = job.backfill ?? job.replacement?.backfill;
  const activity = activityOf(job, sample);
  const dot = element("span", { class: "dot" });
  return [
    element("span", { class: "title" }, dot, element("strong", {}, job.name), isCompact && quiet(activity)),
    !isCompact && element("span", { class: "spread" }, quiet(job.kind), quiet(activity)),
    scan && bar(scanned(scan)),
  ];
}

/** The one thing to say of a job. @param {Job} job @param {Sample} sample */
function activityOf(job, sample) {
  if (job.state === "log") return `${duration(job.lag_seconds)} behind`;
  if (job.state === "snapshot" && job.backfill) return `scan ${percent(scanned(job.backfill))}`;
  if (job.state !== "live") return job.state;
  if (job.replacement) return "rebuilding";
  return sample.rate > 0 ? `${brief(sample.rate)}/s` : "idle";
}

/** The names of `chosen`, of all that they read, and of all that reads them. @param {Job[]} all @param {Job[]} chosen */
function lineage(all, chosen) {
  const [above, below] = [0, 1].map(() => new Set(chosen.map((job) => job.name)));
  for (const job of all.toReversed()) {
    if (above.has(job.name)) job.inputs.forEach((input) => above.add(input));
  }
  for (const job of all) {
    if (job.inputs.some((input) => below.has(input))) below.add(job.name);
  }
  return new Set([...above, ...below]);
}

/**
 * The jobs, each after those that it reads. A rebuilt view comes late in the server's list, perhaps after its sink.
 * @param {Job[]} jobs
 */
export function inputsFirst(jobs) {
  const unplaced = new Map(jobs.map((job) => [job.name, job]));
  /** @type {(name: string) => Job[]} */
  const place = (name) => {
    const job = unplaced.get(name);
    unplaced.delete(name);
    return job ? [...job.inputs.flatMap(place), job] : [];
  };
  return jobs.flatMap((job) => place(job.name));
}
