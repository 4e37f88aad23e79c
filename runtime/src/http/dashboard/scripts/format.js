// Numbers as people read them.

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @param {number | bigint} count */
export function whole(count) {
  return WHOLE.format(count);
}

/** @param {number} count */
export function brief(count) {
  return BRIEF.format(Math.round(count));
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} size */
export function bytes(size) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  const scaled = size / 1024 ** unit;
  return `${scaled.toFixed(unit > 0 && scaled < 100 ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {number} ratio */
export function percent(ratio) {
  return `${Math.floor(ratio * 100)}%`;
}

/** @param {Scan} scan */
export function scanned(scan) {
  return scan.rows_total > 0 ? scan.rows_done / scan.rows_total : 0;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
