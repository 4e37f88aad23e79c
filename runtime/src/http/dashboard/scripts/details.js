// The selected job: what is wrong, its charts, its scan, its replacement, and the commands that it takes.

import { commandJob, setRate } from "./api.js";
import { backfillPanel } from "./backfill.js";
import { charts } from "./chart.js";
import { badge, bar, byId, element, quiet, render } from "./dom.js";
import { brief, bytes, messageOf, percent, whole } from "./format.js";

/** The job that is shown, and why the last command to it was refused. */
let subject = { name: "", refusal: "" };

/** @param {() => Promise<void>} refresh */
export function obeyControls(refresh) {
  /** @param {Promise<void>} command */
  const follow = async (command) => {
    const asked = subject;
    asked.refusal = await command.then(() => "", messageOf);
    await refresh();
  };
  byId("details").addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement) || target.type !== "button") return;
    const { value } = target;
    if (value === "hold" || value === "unlimited") follow(setRate(subject.name, value === "hold" ? 0 : null));
    else follow(commandJob(subject.name, value));
  });
  byId("details").addEventListener("submit", (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    follow(setRate(subject.name, Number(new FormData(form).get("rate"))));
    form.reset();
  });
}

/** @param {Job | undefined} job @param {import("./history.js").Trends} trends */
export function drawDetails(job, trends) {
  if (!job) return render(byId("details"));
  if (job.name !== subject.name) subject = { name: job.name, refusal: "" };
  const [command, label] = job.state === "paused" ? ["resume", "Resume"] : ["pause", "Pause"];
  const { replacement, read_ratio: read } = job;
  const scan = replacement?.backfill ?? job.backfill;
  // Empty sections stay in their places, so that one which fills does not take the focus from those below it.
  render(
    byId("details"),
    element(
      "div",
      { class: "heading" },
      element("h2", {}, job.name),
      quiet(job.kind),
      badge(job.state),
      element("button", { type: "button", value: command }, label),
    ),
    section(subject.refusal && element("p", { class: "error", role: "alert" }, subject.refusal), ...causes(job)),
    element("section", { class: "charts" }, ...charts(trends.of(job.name), "ofJob")),
    section(...(replacement ? replacementPanel(replacement) : [])),
    section(...(scan ? backfillPanel(scan) : [])),
    section(...(read !== null && read < 1 ? [element("h3", {}, `Input read, ${percent(read)}`), bar(read)] : [])),
    section(facts(job)),
  );
}

/** @param {Child[]} children */
function section(...children) {
  return element("section", {}, ...children);
}

/** @param {Job} job */
function causes({ error, waiting_on: awaited }) {
  return [error && element("p", { class: "error" }, error), awaited && element("p", {}, `Waiting on ${awaited}`)];
}

/** @param {Job} replacement */
function replacementPanel(replacement) {
  return [
    element("div", { class: "spread" }, element("h3", {}, "Replacement"), badge(replacement.state)),
    quiet("The old view answers until the new one has caught up."),
    ...causes(replacement),
  ];
}

/** @param {Job} job */
function facts(job) {
  const pairs = Object.entries({
    Rows: brief(job.rows),
    Epoch: whole(job.epoch),
    Read: brief(job.rows_in),
    Stored: bytes(job.storage_bytes),
    Written: brief(job.rows_out),
    Pinned: bytes(job.pinned_bytes),
    Rejected: brief(job.rows_rejected),
    Restarts: whole(job.restarts),
  });
  const items = pairs.flatMap(([term, value]) => [element("dt", { class: "quiet" }, term), element("dd", {}, value)]);
  return element("dl", {}, ...items);
}
