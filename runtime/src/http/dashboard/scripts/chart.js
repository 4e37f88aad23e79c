// The four measures, each with its present value and a small chart of its past.

import { element, quiet } from "./dom.js";
import { brief, bytes, duration, percent } from "./format.js";

/**
 * `least` is the lowest that a chart's top can stand for, so that noise near zero looks flat.
 * @type {{ key: keyof Sample, ofJob: string, ofGraph: string, show: (value: number) => string, least: number }[]}
 */
const MEASURES = [
  { key: "rate", ofJob: "Rows a second", ofGraph: "Rows in, a second", show: brief, least: 10 },
  { key: "lag", ofJob: "Lag", ofGraph: "Worst lag", show: duration, least: 5 },
  { key: "blocked", ofJob: "Backpressure", ofGraph: "Worst backpressure", show: percent, least: 1 },
  { key: "memory", ofJob: "Memory", ofGraph: "Memory", show: bytes, least: 1024 },
];

/** @param {Sample[]} samples @param {"ofJob" | "ofGraph"} scope */
export function charts(samples, scope) {
  return MEASURES.map((measure) => {
    const values = samples.map((sample) => sample[measure.key]);
    const [now, peak] = [values.at(-1), Math.max(0, ...values)];
    return element(
      "div",
      { class: scope === "ofGraph" ? "chart card" : "chart" },
      element("div", {}, quiet(measure[scope]), element("strong", {}, now === undefined ? "–" : measure.show(now))),
      sparkline(values, Math.max(peak * 1.1, measure.least), `Peak: ${measure.show(peak)}`),
    );
  });
}

/** @param {number[]} values @param {number} top @param {string} caption */
function sparkline(values, top, caption) {
  const step = 100 / Math.max(values.length - 1, 1);
  const points = values.map((value, index) => `${(index * step).toFixed(2)} ${(100 - (100 * value) / top).toFixed(1)}`);
  const line = values.length > 1 ? `M${points.join("L")}` : "M0 100";
  return element(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" },
    element("title", {}, caption),
    element("path", { class: "area", d: `${line}V100H0Z` }),
    element("path", { class: "line", d: line }),
  );
}
