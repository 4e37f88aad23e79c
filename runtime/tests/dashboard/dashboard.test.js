// The dashboard, used as a person would use it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launchBrowser, startWeir } from "./harness.js";

const TABLE = `[tables.t]\ncolumns = "id bigint primary key, note text"\n`;
const HOSTILE = "</script><img src=x onerror=alert(1)><b>bold</b>";

const browser = await launchBrowser();
after(() => browser.close());

/**
 * A test on a graph of its own. It fails on any script error, breach of the policy, or request to another server.
 * @param {string} name @param {string} graph
 * @param {(page: import("playwright-core").Page, weir: Awaited<ReturnType<typeof startWeir>>) => Promise<void>} steps
 */
function scenario(name, graph, steps) {
  test(name, async (context) => {
    const weir = await startWeir(graph);
    context.after(weir.stop);
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    context.after(() => page.close());
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on("request", (request) => request.url().startsWith(weir.url) || faults.push(request.url()));
    await page.goto(weir.url);
    await steps(page, weir).finally(() => assert.deepEqual(faults, []));
  });
}

/** @param {import("playwright-core").Page} page @param {string} id @param {string | RegExp} text */
function shows(page, id, text) {
  return page.locator(id, { hasText: text }).waitFor();
}

/** @param {number} count */
function numbered(count) {
  return Array.from({ length: count }, (_, id) => ({ id, note: `note ${id % 3}` }));
}

scenario("a backfill is watched, paced, paused and let go", TABLE, async (page, weir) => {
  await weir.insert("t", numbered(2_000));
  await weir.call("PUT", "jobs/v", {
    sql: "select note, count(*) as n from t group by note",
    backfill: { rate_limit: 0 },
  });
  await shows(page, "#attention", "a rate limit above 0");
  await page.locator("#graph a.snapshot").click();
  await shows(page, "#details", "0 of 2,000");
  await shows(page, "#fragments", /Fragment 1.*hashed by note.*aggregate.*Actor/);
  assert.ok(await page.locator("#details").evaluate((panel) => panel.scrollWidth <= panel.clientWidth));

  // What is typed must outlive a refresh.
  await page.getByLabel("Rows a second").fill("7");
  await page.waitForResponse(/jobs$/);
  await page.waitForResponse(/jobs$/);
  await page.keyboard.press("Enter");
  await shows(page, "#details", "7/s");
  await page.getByRole("button", { name: "Hold" }).click();
  await shows(page, "#details", "held");
  await page.getByRole("button", { name: "Pause", exact: true }).click();
  await shows(page, "#summary", "1 paused");
  await page.getByRole("button", { name: "Resume" }).click();
  await shows(page, "#summary", "1 snapshot");
  await page.getByRole("button", { name: "No limit" }).click();
  await shows(page, "#summary", "2 live");

  await weir.call("PUT", "jobs/v", { sql: "select max(id) as top from t", backfill: { rate_limit: 0 } });
  await shows(page, "#details", /Replacement.*0 of 2,000/);
  await page.getByRole("button", { name: "No limit" }).click();
  await shows(page, "#fragments", "max(id)");
  await weir.call("DELETE", "jobs/v");
  await page.locator("#details").waitFor({ state: "hidden" });
});

scenario("queries are answered exactly, and a relation is followed", TABLE, async (page, weir) => {
  await weir.insert("t", [{ id: "9223372036854775807" }]);
  for (const [sql, answer] of [
    ["select * from t", "9223372036854775807NULL"],
    ["select ntoe from t", "`note`"],
  ]) {
    await page.getByLabel("SQL").fill(sql);
    await page.keyboard.press("Control+Enter");
    await shows(page, "#answer", answer);
  }
  await page.getByLabel("Relation to watch").selectOption("t");
  await shows(page, "#live-note", "1 row");
  await weir.insert("t", [{ id: 1, note: "fresh" }]);
  await shows(page, "#live tr.fresh", "fresh");
  await weir.insert("t", numbered(2_000));
  await shows(page, "#live-note", "A sample");
  await weir.insert("t", [{ id: 1, note: "latest" }]);
  await shows(page, "#live", /\+11latest.*-11note 1/);
});

scenario("hostile names and values stay text", TABLE, async (page, weir) => {
  await weir.insert("t", [{ id: 1, note: HOSTILE }]);
  await weir.call("PUT", "jobs/named", { sql: `select note || '!' as "${HOSTILE}" from t` });
  await weir.call("PUT", "jobs/broken", { sql: "select cast(note as int) as n from t" });
  await shows(page, "#attention", HOSTILE);
  await page.locator("#graph a.failed").click();
  await shows(page, "#details", HOSTILE);
  await page.locator("#jobs a", { hasText: "named" }).click();
  await shows(page, "#fragments", HOSTILE);
  await page.getByLabel("Relation to watch").selectOption("named");
  await shows(page, "#live", `${HOSTILE}${HOSTILE}!`);
  await page.getByLabel("SQL").fill("select * from named");
  await page.getByRole("button", { name: "Run" }).click();
  await shows(page, "#answer", `${HOSTILE}${HOSTILE}!`);
  assert.equal(await page.locator("img, b").count(), 0);
});

scenario("a token is asked for once", `token = "open sesame"\n${TABLE}`, async (page) => {
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page, "#token-error", "not the token");
  await page.getByLabel("Token").fill("open sesame");
  await page.keyboard.press("Enter");
  await shows(page, "#summary", "1 live");
  assert.equal((await page.reload())?.status(), 401);
  await shows(page, "#summary", "1 live");
});

const tree = Array.from({ length: 99 }, (_, index) => {
  const input = index < 5 ? "t" : `v${Math.floor(index / 5) - 1}`;
  return `[views.v${index}]\nsql = "select id from ${input}${index % 10 === 9 ? " union all select id from t" : ""}"\n`;
});

scenario(
  "100 jobs do not overlap, can be searched, and fade when Weir stops",
  TABLE + tree.join(""),
  async (page, weir) => {
    await shows(page, "#summary", "100 live");
    const boxes = await page
      .locator("#graph a")
      .evaluateAll((nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON()));
    assert.equal(boxes.length, 100);
    for (const [index, one] of boxes.entries()) {
      for (const other of boxes.slice(0, index)) {
        assert.ok(
          one.right <= other.left || other.right <= one.left || one.bottom <= other.top || other.bottom <= one.top,
        );
      }
    }
    await page.getByLabel("Find a job").fill("v98");
    assert.deepEqual(await page.locator("#graph strong").allTextContents(), ["t", "v2", "v18", "v98"]);
    await weir.stop();
    await shows(page, "#banner", "does not answer");
  },
);
