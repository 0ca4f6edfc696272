import assert from "node:assert/strict";
import { test } from "node:test";
import { TOKEN, open, press, see, signIn, startRelay } from "./support.js";

test("the files need no token, carry a strict policy and revalidate", async (t) => {
  const relay = await startRelay(t, { demo: false });
  for (const path of ["/", "/dashboard.html", "/dashboard/lib/api.js", "/dashboard/icon.svg"]) {
    const { status, headers } = await fetch(relay.url + path);
    assert.equal(status, 200);
    assert.match(headers.get("content-security-policy"), /^default-src 'none'; script-src 'self';/);
    assert.equal(headers.get("x-content-type-options"), "nosniff");
    const again = await fetch(relay.url + path, {
      headers: { "if-none-match": headers.get("etag") },
    });
    assert.equal(again.status, 304);
  }
  for (const name of ["absent.js", "..%2f..%2ftests%2fbrowser%2fsupport.js"]) {
    assert.equal((await fetch(`${relay.url}/dashboard/${name}`)).status, 404);
  }
});

test("signing in leads to the linked view, and the token is in no URL", async (t) => {
  const relay = await startRelay(t, { demo: false });
  const page = await open(t, relay, "dead-letters");
  const urls = [];
  page.on("request", (request) => urls.push(request.url()));
  await signIn(page, "wrong");
  await see(page, "does not know this token");
  await signIn(page, TOKEN);
  await see(page, "No dead letters");
  await page.getByRole("link", { name: "Overview" }).click();
  await see(page, "Up to 20 a second");
  assert.equal(await page.getByText("Send a working webhook").count(), 0);
  assert.deepEqual(
    [...urls, page.url()].filter((url) => url.includes(TOKEN)),
    [],
  );
  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("a tenant that may only read sees its own things and no controls, until revoked", async (t) => {
  const relay = await startRelay(t, { demo: false });
  for (const tenant of ["acme", "globex"])
    await relay.define(`${tenant}-orders`, { pull: true, tenant });
  const { token } = await relay.call("POST", "/tokens", {
    name: "portal",
    scopes: ["read"],
    tenant: "acme",
  });
  const page = await open(t, relay);
  await signIn(page, token);
  await see(page, "acme-orders");
  assert.doesNotMatch(await page.locator("body").innerText(), /globex|Disk/);
  await page.getByRole("link", { name: "acme-orders" }).click();
  await see(page, "Settings");
  assert.equal(await page.locator("main button").count(), 0);
  await relay.call("DELETE", "/tokens/portal");
  await page.getByLabel("Token").waitFor();
});
