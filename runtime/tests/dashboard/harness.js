// A real `weir run` on loopback, and Chromium to look at it. WEIR and CHROMIUM are the paths of the two programs.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

/** @param {string} variable */
function program(variable) {
  return process.env[variable] ?? assert.fail(`set ${variable} to the program's path`);
}

export function launchBrowser() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath: program("CHROMIUM"), args });
}

/** @param {string} graph The graph file, from the keys of [runtime] on. */
export async function startWeir(graph) {
  const folder = await mkdtemp(join(tmpdir(), "weir-"));
  await writeFile(join(folder, "graph.toml"), `[runtime]\nlisten = "127.0.0.1:0"\n${graph}`);
  const child = spawn(program("WEIR"), ["run", "graph.toml"], { cwd: folder, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "close");
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    let log = "";
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      const [, address] = line.match(/listening on (\S+)/) ?? [];
      if (address) resolve(address);
    });
    exited.then(() => reject(new Error(`weir exited:\n${log}`)), reject);
  });

  /** @param {string} method @param {string} route @param {object} [body] */
  const call = async (method, route, body) => {
    const reply = await fetch(`${url}/api/v1/${route}`, { method, body: JSON.stringify(body) });
    const json = await reply.json();
    assert.ok(reply.ok, json.error);
    return json;
  };
  return {
    url,
    call,
    /** @param {string} table @param {object[]} rows */
    insert: (table, rows) => call("POST", "write", { changes: [{ table, op: "insert", rows }] }),
    async stop() {
      child.kill("SIGKILL");
      await exited;
      await rm(folder, { recursive: true, force: true });
    },
  };
}
