// A real relay and a real browser for each test. Any script error or policy violation fails it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const TOKEN = "the-admin-token-of-the-browser-tests";
const PATIENCE_MS = 30_000;
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const BINARY = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/hookwal");

let launched;
after(async () => (await launched)?.close());

function browser() {
  launched ??= chromium.launch({
    executablePath:
      process.env.CHROMIUM ??
      execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
  return launched;
}

export async function until(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `never true: ${condition}`);
    await sleep(50);
  }
}

export async function startRelay(t, { demo = true } = {}) {
  const cwd = await mkdtemp(join(tmpdir(), "hookwal-"));
  const env = demo ? {} : { HOOKWAL_TOKEN: TOKEN };
  let child, exited;
  const relay = {
    url: "http://127.0.0.1:0",
    async start() {
      const args = [
        "serve",
        "--listen",
        relay.url.slice("http://".length),
        ...(demo ? ["--demo"] : []),
      ];
      child = spawn(BINARY, args, { cwd, env, stdio: ["ignore", "ignore", "pipe"] });
      exited = once(child, "exit");
      let log = "";
      child.stderr.on("data", (text) => (log += text));
      await until(() => /listening on \S+\s/.test(log) || child.exitCode !== null);
      assert.equal(child.exitCode, null, log);
      relay.url = log.match(/listening on (\S+)/)[1];
      await until(async () => (await fetch(`${relay.url}/ready`)).ok);
    },
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
    /** A string is sent as it is. */
    async call(method, path, body) {
      const headers = { authorization: `Bearer ${TOKEN}` };
      const init = {
        method,
        headers,
        body: typeof body === "string" ? body : JSON.stringify(body),
      };
      const response = await fetch(relay.url + path, init);
      const text = await response.text();
      assert.ok(response.ok, text);
      return text && JSON.parse(text);
    },
    get: (path) => relay.call("GET", path),
    send: (envelope) => relay.call("POST", "/relay", envelope),
    define: (name, definition) => relay.call("PUT", `/destinations/${name}`, definition),
  };
  t.after(async () => {
    await relay.stop();
    await rm(cwd, { recursive: true });
  });
  await relay.start();
  return relay;
}

/** It answers with `status`, which a test can change, and keeps each request in `seen`. */
export async function startReceiver(t, status) {
  const receiver = { status, seen: [] };
  const server = createServer((request, response) => {
    let body = "";
    request.on("data", (text) => (body += text));
    request.on("end", () => {
      receiver.seen.push({ headers: request.headers, body });
      response.writeHead(receiver.status).end("<b>answered</b>");
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  receiver.url = `http://127.0.0.1:${server.address().port}/hook`;
  return receiver;
}

export async function open(t, relay, route = "", options = {}) {
  const context = await (await browser()).newContext(options);
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
  );
  page.on(
    "request",
    (request) => request.url().startsWith(relay.url) || faults.push(request.url()),
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${relay.url}/#/${route}`);
  return page;
}

export const press = (within, name) =>
  within.getByRole("button", { name, exact: true }).first().click();
export const see = (within, text) => within.getByText(text).first().waitFor();
export const dialog = (page) => page.getByRole("dialog");

export async function fill(page, values) {
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).last().fill(value);
  }
}

export async function signIn(page, token) {
  await fill(page, { Token: token });
  await press(page, "Sign in");
}
