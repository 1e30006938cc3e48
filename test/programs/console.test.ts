import { gzipSync } from "node:zlib";
import { type Browser, chromium } from "playwright-core";
import { beforeAll, expect, it } from "vitest";
import { editLines, filesOf, openLog, writeChain } from "../audit/logs.ts";
import { holdRequest, keyFile, openState, startConsole } from "../console/console.ts";
import { cleanUp, ROOT, run, startOrigin, startProxy, until } from "../support/index.ts";

const QUIET = ["quic", "gpu", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
const MARKUP = "<img/src=x/onerror=alert(1)><script>alert(2)</script>";
const eventually = (read) => expect.poll(read, { timeout: 20_000 });
let browser: Browser;

beforeAll(async () => {
  expect(await run(process.execPath, ["scripts/build-console.js"], { cwd: ROOT })).toMatchObject({ status: 0 });
  const executablePath = (await run("sh", ["-c", "command -v chromium"])).stdout.trim();
  if (!executablePath) throw new Error("chromium is not on PATH");
  browser = await chromium.launch({ executablePath, args: QUIET });
  cleanUp(() => browser.close());
});

/** A new browser profile at this address. `faults` gathers errors, dialogs and requests to anywhere else. */
async function visit(link) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  cleanUp(() => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(link.origin) || faults.push(request.url()));
  await page.goto(link.href);
  return { page, faults, requests: () => page.locator("td.of-request").allInnerTexts() };
}

const visitLog = async (folder) => visit((await startConsole(["--log", folder, "--key", keyFile()])).link);

/** 300 exchanges a second apart, in two sessions. Each hundredth is refused. */
async function busyLog() {
  const log = openLog();
  for (let n = 0; n < 300; n++) {
    const url = `https://${n % 100 === 2 ? "other" : "api"}.test/${n}`;
    await log.record(`e${n}`, { url, time: Date.UTC(2026, 2, 31) + n * 1000, session: n % 2 ? "odd" : "even" });
  }
  await log.close();
  return log.folder;
}

it("follows a live proxy, and keeps markup in URLs and headers as text", async () => {
  const api = await startOrigin((_, response) => response.end("hi"));
  const proxy = await startProxy({ rules: [api.rule()] });
  const { page, faults, requests } = await visit((await startConsole([], proxy.env)).link);
  await page.getByText("no exchanges yet").waitFor();
  await proxy.request(`${api.url}/?${MARKUP}`, {
    method: "POST",
    headers: { "content-type": MARKUP },
    body: "b",
  });
  await page.getByText("allowed", { exact: true }).click();
  await eventually(() => page.locator("aside dd dd").allInnerTexts()).toContain(MARKUP);
  expect(await requests()).toEqual([expect.stringContaining("onerror")]);

  await page.getByRole("button", { name: "Follow" }).click();
  await proxy.request(`${api.url}/later`);
  await page.waitForResponse(
    async (response) => response.url().endsWith("status") && (await proxy.exchanges()).length === 2,
  );
  expect(await requests()).toHaveLength(1);
  await page.getByRole("button", { name: "Follow" }).click();
  await eventually(requests).toHaveLength(2);
  expect([faults, await page.locator("main img, main script").count()]).toEqual([[], 0]);
});

it("shows a captured exchange's headers and decoded bodies as text, from any chain", async () => {
  const api = await startOrigin((_request, response, { body }) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(`got ${body}`)),
  );
  const proxy = await startProxy({ rules: [api.rule({ capture: true })] });
  for (const name of ["first", "second"]) {
    await proxy.request(`${api.url}/${name}`, { method: "POST", headers: { "x-note": MARKUP }, body: name + MARKUP });
    await proxy.restart();
  }
  const { page, faults } = await visit((await startConsole([], proxy.env)).link);
  for (const [row, name] of ["first", "second"].entries()) {
    await page.getByText("allowed", { exact: true }).nth(row).click();
    await eventually(async () => (await page.locator(".captured pre").allInnerTexts()).map((it) => it.trim())).toEqual([
      expect.stringContaining(`x-note: ${MARKUP}`),
      name + MARKUP,
      expect.stringContaining("content-encoding: gzip"),
      `got ${name}${MARKUP}`,
    ]);
  }
  expect([faults, await page.locator("aside img, aside script").count()]).toEqual([[], 0]);
});

it("spells out control and bidirectional characters in every view", async () => {
  const log = openLog();
  const nasty = `${MARKUP}\u202egpj.exe\u001b\u200b`;
  await log.record(
    "a",
    { url: `https://api.test/${nasty}`, agent: nasty, session: nasty, verdict: "allow", code: undefined },
    { bytesUp: 9, body: { [nasty]: [{ nasty }] } },
  );
  await log.close();
  const { page, faults } = await visitLog(log.folder);
  await page.locator("td.of-request").click();
  await page.locator("aside dt", { hasText: "nasty" }).waitFor();
  for (const view of ["traffic", "access", "playback", "rules"]) {
    if (view !== "traffic") await page.getByRole("link", { name: view }).click();
    await page.locator(`nav [aria-current]:text("${view}")`).waitFor();
    await eventually(() => page.locator("main").innerText()).toContain(`${MARKUP}\\u202egpj.exe\\u001b\\u200b`);
    expect(await page.locator("main").innerText()).not.toMatch(/[\u202e\u200b]/);
  }
  expect([faults, await page.locator("main img, main script").count()]).toEqual([[], 0]);
});

it("leaves the link out of the address, and lets a second browser in only with a new one", async () => {
  const { link, links } = await startConsole(["--log", (await writeChain(["a"])).folder]);
  const first = await visit(link);
  await first.page.getByText("Signer not confirmed").waitFor();
  expect([first.page.url(), await first.page.context().cookies()]).toEqual([`${link.origin}/`, []]);
  const second = await visit(link);
  await second.page.getByRole("button", { name: "Print a new link" }).click();
  await second.page.goto((await until(() => links()[1])).href);
  await eventually(second.requests).toEqual(["GET api.test/a"]);
});

it("does not call a log verified whole while its tail is unsigned", async () => {
  const { folder } = await writeChain(["a"]);
  editLines(filesOf(folder)[0], (lines) => lines.filter((line) => !line.startsWith('{"checkpoint"')));
  const { page } = await visitLog(folder);
  await eventually(() => page.locator(".top > a").innerText()).toBe("Verified but for its tail");
});

it("has a policy that stops inline script and markup from strings", async () => {
  const { page } = await visitLog((await writeChain(["a"])).folder);
  await expect(page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>"))).rejects.toThrow(
    "TrustedHTML",
  );
  await expect(page.addScriptTag({ content: "document.title = 'ran'" })).rejects.toThrow();
  expect(await page.title()).toBe("Postern");
});

it("works by keyboard, with the filters in the URL", async () => {
  const { page, faults, requests } = await visitLog(await busyLog());
  const current = () => page.locator("tr[aria-current=true] .of-request").innerText();
  await eventually(requests).toContain("GET api.test/299");
  for (const key of ["t", "Home", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key, { delay: 50 });
  await eventually(current).toBe("GET other.test/2");
  await page.keyboard.press("Enter");
  await page.getByText("no rule covers https://other.test").waitFor();
  await page.keyboard.press("ArrowDown");
  await page.getByText("Allowed by the rule api").waitFor();
  for (const key of ["Escape", "/"]) await page.keyboard.press(key);
  await page.keyboard.type("other.test/");
  await eventually(requests).toHaveLength(3);
  await page.reload();
  await eventually(requests).toEqual([2, 102, 202].map((n) => `GET other.test/${n}`));
  await page.goBack();
  await page.getByRole("slider").focus();
  await page.getByText("of 300").waitFor();
  for (const key of ["ArrowLeft", "Shift+ArrowLeft", "Enter"]) await page.keyboard.press(key, { delay: 50 });
  await eventually(requests).toHaveLength(10);
  expect([new URL(page.url()).searchParams.get("since"), faults]).toEqual(["2026-03-31T00:04:50.000Z", []]);
});

it("draws only the rows in sight, wherever it is scrolled", async () => {
  const { page, requests } = await visitLog(await busyLog());
  await eventually(requests).toContain("GET api.test/299");
  await page.locator(".scroller").evaluate((element) => element.scrollTo(0, 150 * 30));
  await eventually(async () => (await requests())[0]).toBe("GET api.test/150");
  expect((await requests()).length).toBeLessThan(30);
});

it("plays a session back from where it is scrubbed to", async () => {
  const { page, requests } = await visitLog(await busyLog());
  await page.getByRole("link", { name: "playback" }).click();
  await page.getByRole("link", { name: "even" }).click();
  await page.getByRole("slider").fill("146");
  await eventually(async () => (await requests()).at(-1)).toBe("GET api.test/292");
  await eventually(() => page.locator(".figure strong").allInnerTexts()).toEqual(["144", "3", "0 B", "294 B"]);
  await page.getByRole("button", { name: "Play" }).click();
  await eventually(async () => (await requests()).at(-1)).toBe("GET api.test/298");
});

it("shows what candidate rules would change, or where they are wrong", async () => {
  const { page } = await visitLog(await busyLog());
  await page.getByRole("link", { name: "rules" }).click();
  await page.getByText("decide every matching exchange as it was decided").waitFor();
  const editor = page.getByRole("textbox", { name: "Candidate rules" });
  await editor.fill(`${await editor.inputValue()}  - https://other.test\n`);
  await eventually(() => page.locator(".listing td").allInnerTexts()).toEqual([
    "3",
    "default",
    "no_rule",
    "allowed",
    expect.stringContaining("other.test/2"),
  ]);
  await editor.fill("version: 1\nrulez: []");
  await page.getByRole("alert").getByText("candidate:2:1").waitFor();
});

it("shows held requests as text, and settles exactly the one that is answered", async () => {
  const { state, path } = await openState();
  const { page, faults } = await visit((await startConsole(["--state", path])).link);
  const [first, second] = ["first", "second"].map((id) => holdRequest(state, id, `${MARKUP}\n\u202e`));
  await page.getByRole("link", { name: "held 2" }).click();
  const card = (id) => page.getByRole("article").filter({ hasText: `POST api.test/${id}` });
  expect(await card("first").innerText()).toMatch(/coder.*deploy-key.*<script>alert\(2\)<\/script>\n\\u202e/s);
  await card("second").getByRole("button", { name: "Approve" }).click();
  expect(await second).toEqual({ approved: true, by: expect.stringContaining("console") });
  await card("first").getByRole("button", { name: "Deny" }).click();
  expect(await first).toEqual({ approved: false, by: expect.stringContaining("console") });
  await page.getByText("No request is waiting").waitFor();
  expect(faults).toEqual([]);
});

it("says that a log was edited, in light and in dark", async () => {
  const { folder } = await writeChain(["a", "b"]);
  editLines(filesOf(folder)[0], (lines) => lines.map((line) => line.replace("api.test/b", "api.test/c")));
  const { page } = await visitLog(folder);
  await page.getByText("Verification failed").click();
  await page.getByText("tampered", { exact: true }).waitFor();
  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await page.getByRole("button", { name: "Theme" }).click();
  expect(await background()).toBe(light);
});
