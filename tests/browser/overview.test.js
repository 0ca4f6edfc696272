import assert from "node:assert/strict";
import { test } from "node:test";
import { open, press, see, startReceiver, startRelay, until } from "./support.js";

const delivered = (page) =>
  page.locator(".tile", { hasText: "Delivered" }).locator("strong").innerText();

test("the demo's buttons move the counts and the event log, which can be paused", async (t) => {
  const page = await open(t, await startRelay(t));
  const log = page.locator(".log");
  await see(page, "No messages yet");
  await see(page, "Up to 20 a second");
  await press(page, "Send a working webhook");
  await see(log, "Completed");
  await press(page, "Pause");
  const frozen = await log.innerText();
  await press(page, "Send a broken webhook");
  await press(page, "Send a working webhook");
  await until(async () => (await delivered(page)) === "2");
  assert.equal(await log.innerText(), frozen);
  await press(page, "Resume");
  await see(log, "Retrying");
  await page.getByRole("img", { name: "Throughput" }).waitFor();
});

test("the page says when the relay is away, and reconnects", async (t) => {
  const relay = await startRelay(t);
  const page = await open(t, relay);
  await see(page, "Up to 20 a second");
  await relay.stop();
  await see(page, "Disconnected");
  await relay.start();
  await page.getByText("Disconnected").waitFor({ state: "detached" });
  await see(page, "Up to 20 a second");
  await press(page, "Send a working webhook");
  await see(page.locator(".log"), "Completed");
});

test("a hidden tab closes the feed and asks for nothing", async (t) => {
  const page = await open(t, await startRelay(t));
  await page.clock.install();
  await page.reload();
  await see(page, "Up to 20 a second");
  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
      const real = window.fetch;
      window.calls = 0;
      window.fetch = (...given) => (window.calls++, real(...given));
    }, hidden);
  await hide(true);
  await see(page, "Connecting…");
  await page.clock.runFor(120_000);
  assert.equal(await page.evaluate(() => window.calls), 0);
  await hide(false);
  await see(page, "Up to 20 a second");
});

test("a failing destination comes first, even from beyond the first page", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 400)];
  const names = [...Array.from({ length: 105 }, (_, n) => `a${1000 + n}`), "zebra"];
  await Promise.all(names.map((name) => relay.define(name, { url: receiver.url })));
  const page = await open(t, relay);
  await see(page, "Up to 20 a second");
  await relay.send({ destination: "zebra", body: 1 });
  await see(page.locator(".card", { hasText: "by health" }).locator("tbody tr").first(), "zebra");
});

test("keys reach each view, and none overflows a phone", async (t) => {
  const relay = await startRelay(t);
  await relay.send({
    url: `${relay.url}/test-destination`,
    type: "long.".repeat(20) + "x",
    body: 1,
  });
  const page = await open(t, relay, "nowhere", { viewport: { width: 375, height: 700 } });
  await see(page, "There is no such view");
  const views = {
    o: "Overview",
    l: "Dead letters",
    d: "Destinations",
    s: "Sources",
    j: "Jobs",
    m: "Messages",
  };
  for (const [key, name] of Object.entries(views)) {
    await page.keyboard.type(`g${key}`);
    await page.getByRole("heading", { name, level: 1 }).waitFor();
    await until(async () => (await page.locator(".skeleton").count()) === 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, name);
  }
  await page.keyboard.press("/");
  assert.equal(await page.evaluate(() => document.activeElement.name), "q");
});

test("the chosen theme outlasts a reload", async (t) => {
  const page = await open(t, await startRelay(t), "", { colorScheme: "light" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await press(page, "Switch theme");
  await page.reload();
  await see(page, "Overview");
  assert.notEqual(await background(), light);
});

test("latency is the mean between polls, and the disk's room ends at the size limit", async (t) => {
  const relay = await startRelay(t);
  await relay.send({ type: "unheard", body: 1 });
  const page = await open(t, relay);
  const counts = await relay.get("/stats");
  let polls = 0;
  await page.route("**/stats", (route) => {
    polls += 1;
    const timing = (mean) => ({ count: 10 * polls, sum: 500 + 10 * polls * mean });
    const latency = { answer: timing(0.004), delivery: timing(0.025) };
    const storage = { used: 2 ** 30, free: 2 ** 40, max: 2 ** 32 };
    return route.fulfill({ json: { ...counts, latency, storage } });
  });
  await see(page, "3 GiB free");
  await see(page, "To answer 4 ms");
  await see(page, "To deliver 25 ms");
});
