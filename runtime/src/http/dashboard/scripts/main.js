// Reads the status once a second while the page is in sight, and draws everything from it.

import { Refusal, getStatus, keepToken } from "./api.js";
import { drawAttention, drawSummary } from "./attention.js";
import { charts } from "./chart.js";
import { drawDetails, obeyControls } from "./details.js";
import { byId, element, field, linkTo, render } from "./dom.js";
import { messageOf } from "./format.js";
import { drawFragments } from "./fragments.js";
import { drawGraph, inputsFirst, revealSelected } from "./graph.js";
import { Trends } from "./history.js";
import { drawJobs, sortJobsOnClick } from "./jobs.js";
import { drawLive } from "./live.js";
import { answerQueries } from "./query.js";

const REFRESH_MS = 1_000;

const recorded = new Trends();
/** @type {Job[]} */
let allJobs = [];

function drawAll() {
  const selected = allJobs.find((job) => linkTo(job.name) === location.hash);
  const search = field("filter").value.trim().toLowerCase();
  const found = allJobs.filter((job) => job.name.toLowerCase().includes(search));
  render(byId("totals"), ...charts(recorded.totals, "ofGraph"));
  drawAttention(allJobs);
  drawDetails(selected, recorded);
  drawGraph(allJobs, found, selected, recorded);
  drawFragments(selected, recorded);
  drawJobs(found, selected, recorded);
  drawLive(allJobs);
}

/** @param {boolean} isSample Only the regular reads make points in the charts. */
async function refresh(isSample = false) {
  let status;
  try {
    status = await getStatus();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return showSignIn(true);
    return showBanner(`Weir does not answer (${messageOf(error)}). This is what it said last.`, true);
  }
  showSignIn(false);
  showBanner(status.error && `Writes are not taken: ${status.error}`, false);
  allJobs = inputsFirst(status.jobs);
  if (isSample) recorded.record(allJobs, performance.now());
  drawSummary(status);
  drawAll();
}

/** @param {boolean} isNeeded */
function showSignIn(isNeeded) {
  byId("sign-in").hidden = !isNeeded;
  byId("main").hidden = isNeeded;
  if (!isNeeded) return;
  showBanner(null, false);
  field("token").focus();
}

/** @param {string | null} message @param {boolean} isStale */
function showBanner(message, isStale) {
  render(byId("banner"), message && element("p", { class: "error" }, message));
  byId("main").classList.toggle("stale", isStale);
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  // A header cannot carry other characters, and no token has them.
  keepToken(
    field("token")
      .value.trim()
      .replace(/[^ -~]/g, "?"),
  );
  field("token").value = "";
  await refresh();
  render(byId("token-error"), !byId("sign-in").hidden && "That is not the token.");
});
addEventListener("hashchange", () => {
  drawAll();
  revealSelected();
});
byId("filter").addEventListener("input", drawAll);
byId("relation").addEventListener("change", drawAll);
sortJobsOnClick(drawAll);
obeyControls(refresh);
answerQueries();

async function poll() {
  try {
    if (!document.hidden && byId("sign-in").hidden) await refresh(true);
  } finally {
    setTimeout(poll, REFRESH_MS);
  }
}

poll().then(revealSelected);
