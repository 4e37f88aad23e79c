// Calls to the server.

/** The routes may be nested under a prefix, with the page at the prefix itself. */
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api/v1/`;
const TOKEN_KEY = `token for ${API}`;
/** Just over the server's own limit on a query. */
const PATIENCE_MS = 35_000;

/** A reply of 4xx or 5xx. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** @returns {Promise<Status>} */
export async function getStatus() {
  return (await send("GET", "jobs", undefined, 10_000)).json();
}

/** @param {string} name @returns {Promise<Outline>} */
export async function getOutline(name) {
  return (await send("GET", `outlines/${encodeURIComponent(name)}`)).json();
}

/** @param {string} name @param {string} command */
export async function commandJob(name, command) {
  await send("POST", `jobs/${encodeURIComponent(name)}/${command}`);
}

/** @param {string} name @param {number | null} limit */
export async function setRate(name, limit) {
  await send("PATCH", `jobs/${encodeURIComponent(name)}`, { rate_limit: limit });
}

/** @param {string} sql @returns {Promise<Answer>} */
export async function runQuery(sql) {
  return parseExactly(await (await send("POST", "query", { sql })).text());
}

/**
 * The first `most` changes after an epoch. The rest are never sent, so a busy relation costs no more than a quiet one.
 * @param {string} name @param {number} since @param {number} most
 * @returns {Promise<{ epoch: number, diff: number, row: Record<string, unknown> }[]>}
 */
export async function getChanges(name, since, most) {
  const reply = await send("GET", `relations/${encodeURIComponent(name)}/changes?since=${since}`);
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  const changes = [];
  let rest = "";
  while (reader && changes.length < most) {
    const { value } = await reader.read();
    if (value === undefined) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const record = parseExactly(line);
      if (record.error) throw new Error(record.error);
      if (record.row && changes.push(record) === most) break;
    }
  }
  await reader?.cancel();
  return changes;
}

/** @param {string} method @param {string} route @param {object} [body] */
async function send(method, route, body, patience = PATIENCE_MS) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const reply = await fetch(API + route, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(patience),
  });
  if (reply.ok) return reply;
  // A proxy's refusal may not be JSON.
  const refusal = await reply.json().catch(() => ({}));
  throw new Refusal(reply.status, refusal.error ?? `HTTP status ${reply.status}`);
}

/** @param {string} json Its integers keep all their digits. */
function parseExactly(json) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && context?.source?.match(/^-?\d+$/)
      ? BigInt(context.source)
      : value;
  return JSON.parse(json, revive);
}
