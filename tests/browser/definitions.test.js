import assert from "node:assert/strict";
import { test } from "node:test";
import { dialog, fill, open, press, see, startReceiver, startRelay, until } from "./support.js";

test("a destination is made, edited, rotated, paused, tested and deleted", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 200)];
  const page = await open(t, relay, "destinations");
  await press(page, "New destination");
  await page.getByText("More settings").click();
  await fill(page, { Name: "shop", URL: receiver.url, "Other keys": '{"timeuot": "3s"}' });
  await press(page, "Create");
  await see(dialog(page).getByRole("alert"), "timeuot");
  await fill(page, { "Other keys": '{"timeout": "3s"}' });
  await press(page, "Create");

  await press(page, "Edit");
  await fill(page, { Types: "order.*, refund" });
  await press(page, "Save");
  await see(page, "order.*");
  const { url, definition } = await relay.get("/destinations/shop");
  assert.deepEqual(
    [url, definition],
    [receiver.url, { timeout: "3s", types: ["order.*", "refund"] }],
  );

  const before = await relay.get("/destinations/shop/secret");
  await press(page, "Rotate secret");
  await press(page, "Rotate");
  const shown = await dialog(page).locator("code").innerText();
  assert.notEqual(shown, before.secret);
  assert.equal(shown, (await relay.get("/destinations/shop/secret")).secret);
  await press(page, "Close");

  await press(page, "Pause");
  await see(page, "until someone resumes it");
  await press(page, "Resume");
  await press(page, "Send a test");
  await see(page, "HTTP 200");
  await page.goBack();
  await press(page, "Delete");
  await press(dialog(page), "Delete");
  await see(page, "No destinations yet");
});

test("an edit keeps what is hidden and what another has changed, but not for a new URL", async (t) => {
  const [relay, receiver] = [await startRelay(t), await startReceiver(t, 200)];
  const hidden = { headers: { "x-key": "hush" }, template: "shaped" };
  const url = receiver.url.replace("//", "//user:word@");
  await relay.define("shop", { url, ...hidden, rate: "5/s", retry: { attempts: 3, max: "1m" } });
  const page = await open(t, relay, "destinations/shop");
  await press(page, "Edit");
  await relay.call("PATCH", "/destinations/shop", { timeout: "7s" });
  await fill(page, { Types: "order.*", "Other keys": '{"retry": {"attempts": 4}}' });
  await press(page, "Save");
  await see(page, "order.*");
  assert.deepEqual((await relay.get("/destinations/shop")).definition, {
    retry: { attempts: 4 },
    timeout: "7s",
    types: ["order.*"],
  });
  await relay.send({ destination: "shop", body: 1 });
  await until(() => receiver.seen.length === 1);
  const { headers, body } = receiver.seen[0];
  assert.deepEqual(
    [headers["x-key"], headers.authorization, body],
    ["hush", `Basic ${btoa("user:word")}`, "shaped"],
  );

  await press(page, "Edit");
  await fill(page, { URL: `${receiver.url}/moved` });
  await press(page, "Save");
  await see(dialog(page).getByRole("alert"), "`headers.x-key`, `template`");
  await fill(page, { "Other keys": '{"headers": {"x-key": "new"}, "template": null}' });
  await press(page, "Save");
  await see(page, "/hook/moved");
});

test("editing a source keeps its verify token, until its scheme has no use for it", async (t) => {
  const relay = await startRelay(t);
  const secrets = { secrets: ["hush"], verify_token: "word" };
  await relay.call("PUT", "/sources/shop", { verify: "meta", ...secrets, rate: "5/s" });
  const page = await open(t, relay, "sources");
  await press(page, "Edit");
  await fill(page, { "Other keys": "" });
  await press(page, "Save");
  await see(page, "Saved.");
  assert.deepEqual((await relay.get("/sources/shop")).definition, { verify: "meta" });
  const query = "hub.mode=subscribe&hub.verify_token=word&hub.challenge=42";
  assert.equal(await (await fetch(`${relay.url}/in/shop?${query}`)).text(), "42");

  await press(page, "Edit");
  await page.getByLabel("Verification").selectOption("none");
  await press(page, "Save");
  await see(page, "Unverified");
});

test("a source is made, not overwritten by a new one, given a new secret and deleted", async (t) => {
  const relay = await startRelay(t);
  const post = async (token) => {
    const init = { method: "POST", headers: { "x-hookwal-token": token }, body: "hello" };
    return (await fetch(`${relay.url}/in/shop`, init)).status;
  };
  const page = await open(t, relay, "sources");
  const create = async (secret) => {
    await press(page, "New source");
    await page.getByLabel("Verification").selectOption("token");
    await fill(page, { Name: "shop", Secrets: secret });
    await press(page, "Create");
  };
  await create("first");
  await see(page, `${relay.url}/in/shop`);
  await create("other");
  await see(page, "This name is taken");
  await page.keyboard.press("Escape");
  assert.equal(await post("first"), 200);

  await press(page, "Edit");
  await fill(page, { Secrets: "second" });
  await press(page, "Save");
  await until(async () => (await post("second")) === 200);
  assert.equal(await post("first"), 401);
  await press(page, "Delete");
  await press(dialog(page), "Delete");
  await see(page, "No sources yet");
});

test("a pull destination needs no URL, and its deliveries say that they wait for a consumer", async (t) => {
  const page = await open(t, await startRelay(t), "destinations");
  await press(page, "New destination");
  await fill(page, { Name: "worker" });
  await page.getByLabel("Delivery").selectOption("pull");
  await press(page, "Create");
  await see(page, "Pulled by a consumer");
  await press(page, "Send a test");
  await page.getByRole("heading", { name: "hookwal.test" }).waitFor();
  await see(page, "A consumer has yet to pull");
});
