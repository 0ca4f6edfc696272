import assert from "node:assert/strict";
import { test } from "node:test";
import { dialog, fill, open, press, see, startReceiver, startRelay, until } from "./support.js";

test("a message is found by its text, and shown exactly and as text", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 200)];
  const body = '{"id":12345678901234567890,"price":1.10,"note":"<img src=x> needle","none":[]}';
  await relay.send(
    `{"url": "${receiver.url}", "headers": {"x-shop": "<i>7</i>"}, "body": ${body}}`,
  );
  await relay.send({ url: receiver.url, body: "hay" });
  const page = await open(t, relay, "messages");
  await page.getByRole("searchbox").fill("needle");
  await press(page, "Search");
  await page.getByRole("link", { name: "Clear" }).waitFor();
  await until(async () => (await page.locator("tbody tr").count()) === 1);
  await page.locator("tbody a").click();
  assert.equal(
    await page.locator(".body").innerText(),
    '{\n  "id": 12345678901234567890,\n  "price": 1.10,\n  "note": "<img src=x> needle",\n  "none": []\n}',
  );
  await see(page, "<i>7</i>");
  await page.getByText("Response").click();
  await press(page, "Raw");
  await until(async () => (await page.locator(".body").innerText()) === body);
  await see(page, "<b>answered</b>");
  assert.equal(await page.locator("main img, main i").count(), 0);
});

test("a waiting delivery says why, and can be sent now, replayed and erased", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 200)];
  await relay.define("shop", { url: receiver.url });
  const { deliveries } = await relay.send({ destination: "shop", delay: "1h", body: "private" });
  const page = await open(t, relay, "messages");
  await page.getByRole("searchbox").fill(deliveries[0].id);
  await page.keyboard.press("Enter");
  await see(page, "its time has not come");
  await press(page, "Send now");
  await see(page, "HTTP 200");
  await press(page, "Replay");
  await fill(page, { Destination: "shop" });
  await press(dialog(page), "Replay");
  await until(async () => (await page.locator(".timeline").count()) === 2);
  await press(page, "Erase");
  await press(dialog(page), "Erase");
  await see(page, "This message was erased");
  assert.doesNotMatch(await page.locator("main").innerText(), /private/);
});

test("dead letters are paged, retried singly, and redriven or discarded after review", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 400)];
  const stats = () => relay.get("/stats");
  for (const [destination, length] of [
    ["crm", 3],
    ["shop", 60],
  ]) {
    await relay.define(destination, { url: receiver.url });
    await relay.send(Array.from({ length }, (_, body) => ({ destination, body })));
  }
  await until(async () => (await stats()).dead_letters === 63);
  receiver.status = 200;
  const page = await open(t, relay, "dead-letters");
  await page.getByRole("link", { name: "Next page" }).click();
  await until(async () => (await page.getByRole("button", { name: "Retry" }).count()) === 13);
  await press(page, "Retry");
  await until(async () => (await stats()).completed === 1);

  await press(page.locator("tr", { hasText: "shop" }), "Redrive…");
  await press(dialog(page), "Review");
  await see(page, "Matched: 59");
  assert.equal((await stats()).dead_letters, 62);
  await press(page, "Redrive 59");
  await see(page, "59 of 59");
  await until(async () => (await stats()).completed === 60);

  await page.getByRole("link", { name: "Dead letters" }).click();
  await press(page, "Discard all…");
  await press(dialog(page), "Review");
  await press(page, "Discard 3");
  await until(async () => (await stats()).cancelled === 3);
});

test("a list holds still under the pointer, and catches up once it leaves", async (t) => {
  const relay = await startRelay(t);
  const send = () => relay.send({ type: "unheard", body: 1 });
  await send();
  const page = await open(t, relay, "messages");
  await page.locator("tbody a").hover();
  await send();
  // The counts are polled twice as often as a list.
  for (let polls = 0; polls < 3; polls++) await page.waitForResponse(/stats/);
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.mouse.move(0, 0);
  await until(async () => (await page.locator("tbody tr").count()) === 2);
});
