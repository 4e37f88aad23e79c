// What Prometheus makes of a live graph, and of the examples' rules and panels.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { startWeir } from "./harness.js";

const EXAMPLES = new URL("../../../examples/", import.meta.url);

const weir = await startWeir(`
[sources.airlines]
type = "file"
path = ${JSON.stringify(decodeURIComponent(new URL("flights/airlines.csv", EXAMPLES).pathname))}
[tables.t]
columns = "id bigint primary key"
[views.v]
sql = "select count(*) as n from t"
`);
after(weir.stop);
await weir.insert("t", [{ id: 1 }]);
await weir.call("PUT", "jobs/held", { sql: "select id from t", backfill: { rate_limit: 0 } });
const scrape = await (await fetch(`${weir.url}/metrics`)).text();

test("promtool finds no fault in a live scrape", () => {
  execFileSync("promtool", ["check", "metrics"], { input: scrape });
});

test("the alerts name only series that exist", async () => {
  const rules = await readFile(new URL("monitoring/alerts.yml", EXAMPLES), "utf8");
  for (const [series] of rules.matchAll(/weir_\w+/g)) assert.ok(scrape.includes(`# TYPE ${series} `), series);
});

test("every Grafana panel gets data from a real Prometheus", { timeout: 120_000 }, async (context) => {
  const [folder, instance, address] = [
    await mkdtemp(join(tmpdir(), "prometheus-")),
    new URL(weir.url).host,
    await freeAddress(),
  ];
  const scraping = { job_name: "weir", scrape_interval: "1s", static_configs: [{ targets: [instance] }] };
  await writeFile(join(folder, "prometheus.yml"), JSON.stringify({ scrape_configs: [scraping] }));
  const options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const prometheus = spawn("prometheus", [...options, "--log.level=warn"], { cwd: folder, stdio: "inherit" });
  const exited = once(prometheus, "close");
  context.after(async () => {
    prometheus.kill("SIGKILL");
    await exited;
    await rm(folder, { recursive: true });
  });

  /** @type {{ panels: { targets: { expr: string }[] }[] }} */
  const { panels } = JSON.parse(await readFile(new URL("monitoring/grafana.json", EXAMPLES), "utf8"));
  for (const { expr } of panels.flatMap((panel) => panel.targets)) {
    const query = expr.replaceAll("$instance", instance).replaceAll("$name", ".+").replaceAll("$__rate_interval", "1m");
    // It has no answer until it has started and scraped twice.
    for (;;) {
      const reply = fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
      const answer = await reply.then((body) => body.json()).catch(() => ({}));
      assert.notEqual(answer.status, "error", `${query}: ${answer.error}`);
      if (answer.data?.result.length > 0) break;
      await setTimeout(250, null, { signal: context.signal }).catch(() => assert.fail(`no data for ${query}`));
    }
  }
});

async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}
