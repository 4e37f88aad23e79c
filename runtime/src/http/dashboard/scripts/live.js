// The live view of one relation: all the rows of a small one, and the latest changes of a large one.
//
// It asks once for each refresh in which the relation has moved, and for a bounded number of rows. A subscription
// would send the browser every row of the relation and every change.

import { getChanges, runQuery } from "./api.js";
import { byId, element, field, render } from "./dom.js";
import { MAX_SHOWN_ROWS, describeAnswer, failure, rowTable } from "./query.js";

const MAX_SHOWN_CHANGES = 100;
const CHANGE_COLUMNS = ["epoch", "diff"].map((name) => ({ name, type: "bigint" }));

/**
 * @typedef {{ name: string, epoch?: number, isAsking?: boolean, rows?: Set<string>, changes: unknown[][] }} Watched
 * @type {Watched}
 */
let watched = { name: "", changes: [] };

/** @param {Job[]} jobs */
export async function drawLive(jobs) {
  const relations = jobs.filter((job) => job.kind !== "sink");
  const job = relations.find(({ name }) => name === field("relation").value);
  const options = relations
    .map(({ name }) => name)
    .sort()
    .map((name) => element("option", {}, name));
  render(byId("relation"), element("option", { value: "" }, "Choose a relation"), ...options);
  field("relation").value = job?.name ?? "";

  if (!job || job.name !== watched.name) {
    watched = { name: job?.name ?? "", changes: [] };
    render(byId("live-note"));
    render(byId("live"), !job && element("p", { class: "message quiet" }, "Choose a relation to see it change."));
  }
  const asked = watched;
  if (!job || asked.isAsking || asked.epoch === job.epoch) return;
  asked.isAsking = true;
  const read = job.rows <= MAX_SHOWN_ROWS ? readContents : readChanges;
  const [note, content] = await read(job, asked).catch((error) => ["", failure(error)]);
  Object.assign(asked, { isAsking: false, epoch: job.epoch });
  if (asked !== watched) return;
  render(byId("live-note"), note);
  render(byId("live"), content);
}

/** @param {Job} job @param {Watched} state */
async function readContents(job, state) {
  const answer = await runQuery(`${selectAll(job)} limit ${2 * MAX_SHOWN_ROWS}`);
  // Sorted, so that rows keep their places from one epoch to the next.
  const order = new Intl.Collator("en", { numeric: true });
  answer.rows.sort((one, other) => order.compare(String(one), String(other)));
  const before = state.rows;
  state.rows = new Set(answer.rows.map(String));
  return [describeAnswer(answer), rowTable(answer.columns, answer.rows, (row) => before?.has(String(row)) === false)];
}

/** @param {Job} job @param {Watched} state */
async function readChanges(job, state) {
  const { columns } = await runQuery(`${selectAll(job)} limit 0`);
  const changes = await getChanges(job.name, state.epoch ?? job.epoch, MAX_SHOWN_CHANGES);
  /** @type {unknown[][]} Those after the job's epoch will be sent again at the next refresh. */
  const fresh = changes
    .filter(({ epoch }) => epoch <= job.epoch)
    .map(({ epoch, diff, row }) => [
      epoch,
      diff > 0 ? `+${diff}` : diff,
      ...columns.map(({ name }) => row[name] ?? null),
    ]);
  state.changes = [...fresh.toReversed(), ...state.changes].slice(0, MAX_SHOWN_CHANGES);
  const note = changes.length < MAX_SHOWN_CHANGES ? "Its changes, as they commit" : "A sample of its changes";
  return [note, rowTable([...CHANGE_COLUMNS, ...columns], state.changes, (row) => fresh.includes(row))];
}

/** @param {Job} job */
function selectAll({ name }) {
  return `select * from "${name.replaceAll('"', '""')}"`;
}
