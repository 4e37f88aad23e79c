// The selected job's fragments, with the steps of each and what its actors are doing.

import { getOutline } from "./api.js";
import { Diagram } from "./diagram.js";
import { byId, element, linkTo, quiet, render } from "./dom.js";
import { brief, bytes, counted, messageOf, percent } from "./format.js";

const fragmentDiagram = new Diagram(byId("fragments"));

/** @type {{ version: string, outline?: Outline }} A job keeps its plan until it is rebuilt, and then has a new id. */
let plan = { version: "" };

/** @param {Job | undefined} job @param {import("./history.js").Trends} trends */
export function drawFragments(job, trends) {
  const version = job && job.kind !== "sink" ? `${job.name} ${job.id}` : "";
  byId("plan").hidden = !version;
  if (!job || !version) return;
  if (plan.version !== version) {
    const asked = (plan = { version });
    getOutline(job.name).then(
      (outline) => {
        if (plan !== asked) return;
        plan.outline = outline;
        drawFragments(job, trends);
      },
      (error) => {
        asked.version = "";
        render(byId("plan-sql"), messageOf(error));
      },
    );
  }
  render(byId("plan-title"), `Fragments of ${job.name}`);
  render(byId("plan-sql"), plan.outline?.sql?.trim());
  const relations = job.inputs.map((name) => {
    const title = element("span", { class: "title" }, element("strong", {}, name));
    return {
      id: `relation ${name}`,
      inputs: [],
      content: element("a", { class: "node relation", href: linkTo(name) }, title),
    };
  });
  const fragments = (plan.outline?.fragments ?? []).map((fragment, index) => ({
    id: `fragment ${index}`,
    inputs: fragment.edges.map((edge) => (edge.relation ? `relation ${edge.relation}` : `fragment ${edge.fragment}`)),
    content: fragmentNode(index, fragment, trends.actors(job.name, index)),
  }));
  fragmentDiagram.draw([...relations, ...fragments], { across: 44, down: 16 });
}

/**
 * @param {number} index @param {Outline["fragments"][number]} fragment
 * @param {ReturnType<import("./history.js").Trends["actors"]>} actors
 */
function fragmentNode(index, { edges, steps }, actors) {
  /** @type {(tag: string, cells: string[]) => Element} */
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, { class: "number" }, cell)));
  const lines = [
    ...edges.map(({ text }) => element("li", { class: "quiet" }, text)),
    ...steps.map(({ text, unbounded_state: state }) =>
      element("li", {}, text, state && element("span", { class: "keeps" }, `keeps ${state}`)),
    ),
  ];
  const table = element(
    "table",
    {},
    row("th", ["Actor", "Rows/s", "Blocked", "Aligning", "Memory"]),
    ...actors.map(({ rate, blocked, aligning, memory }, number) =>
      row("td", [String(number), brief(rate), percent(blocked), percent(aligning), bytes(memory)]),
    ),
  );
  return element(
    "div",
    { class: "node fragment" },
    element(
      "div",
      { class: "title" },
      element("strong", {}, `Fragment ${index}`),
      quiet(counted(actors.length, "actor")),
    ),
    element("ul", {}, ...lines),
    element("div", { class: "scroll" }, table),
  );
}
