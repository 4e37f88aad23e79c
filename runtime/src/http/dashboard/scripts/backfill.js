// A scan's progress by input, and the controls of its pace.

import { bar, element, quiet } from "./dom.js";
import { duration, percent, scanned, whole } from "./format.js";

/** @param {Backfill} scan */
export function backfillPanel(scan) {
  const limit = scan.rate_limit;
  const pace = limit === null ? "no limit" : limit === 0 ? "held" : `${whole(limit)}/s`;
  const left = scan.seconds_left === null ? "" : ` · ${duration(scan.seconds_left)} left`;
  const inputs = scan.inputs.map((input) => {
    const count = quiet(`${whole(input.rows_done)} of ${whole(input.rows_total)}`);
    return element("div", {}, element("div", { class: "spread" }, input.name, count), bar(scanned(input)));
  });
  const rate = { name: "rate", type: "number", min: 0, required: "", placeholder: "Rows a second" };
  return [
    element("div", { class: "spread" }, element("h3", {}, `Backfill, ${percent(scanned(scan))}`), quiet(pace + left)),
    element("div", { class: "scans" }, ...inputs),
    element(
      "form",
      { class: "controls" },
      element("input", { ...rate, "aria-label": "Rows a second" }),
      element("button", {}, "Set"),
      element("button", { type: "button", value: "hold", title: "Pause the scan" }, "Hold"),
      element("button", { type: "button", value: "unlimited" }, "No limit"),
    ),
  ];
}
