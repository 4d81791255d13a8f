// An auditor's questions, in Chromium. The tests follow one workspace to its end, in order.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { shows, Store } from "./harness.js";

const store = new Store();
after(() => store.remove());
store.sh(readFileSync(new URL("demo.bash", import.meta.url), "utf8"));
store.env.WARDFS_WORKSPACE = "sales";
const { page, faults, visit } = await store.open();
const quote = () => store.sh("cat sales.mnt/drafts/quote.md");
const titles = () => page.locator(".timeline .row > b").allInnerTexts();

/**
 * Presses a key until the focus is on a text.
 * @param {string} key
 * @param {string} text
 */
async function pressUntil(key, text) {
  for (let presses = 0; presses < 100; presses++) {
    await page.keyboard.press(key);
    if (await page.locator(":focus:not(main, aside)", { hasText: text }).count()) {
      return;
    }
  }
  assert.fail(`${key} never reaches ${text}`);
}

async function explainsThePrice() {
  await shows(page, "#inspector .facts", /sales-agent.*quote-2041.*sed -i s\/120.00\/102.00/);
  const nodes = (await page.locator("#inspector .tree").first().innerText()).replaceAll("\n", " ");
  assert.match(
    nodes,
    /Prompt .*Northwind is renewing.* Plan .*120 to 102.* shell .*sed -i.*exit 0/,
  );
  await shows(page, "#inspector .read", "pricing/discounts.md");
}

test("workspaces are listed with their states, and the token leaves the address", async () => {
  await shows(page, "tr", /sales.*Mounted.*sales-agent/);
  await shows(page, "tr", /docs-site.*Archived/);
  await shows(page, "tr", /nightly-triage.*Destroyed/);
  assert.doesNotMatch(page.url(), /token/);
  await page.getByLabel("Search").fill("DOCS");
  await page.keyboard.press("Enter");
  await shows(page, "#state-", "All1");
  assert.deepEqual(await page.locator("a.name").allInnerTexts(), ["docs-site"]);
});

test("the timeline is filtered by task, tool, error and time, and looking adds no event", async () => {
  const head = store.sh("wardfs log -n 1");
  await visit("sales/timeline?task=renewals");
  const task = ["Task end", "shell", "Model call", "search", "Model call", "Prompt", "Task start"];
  assert.deepEqual(await titles(), task);
  await shows(page, "li:has-text('shell') .chip", "drafts/renewals.txt");
  await visit("sales/timeline?tool=read");
  assert.deepEqual(await titles(), ["read", "read"]);
  await visit("sales/timeline?error=hidden");
  assert.deepEqual(await titles(), ["read"]);
  await shows(page, "a.trouble", "lookup private denied");
  await visit("sales/timeline?since=nonsense");
  await shows(page, "[role=alert]", "nonsense");

  await visit("sales/timeline?view=events");
  await shows(page, "figcaption", `${(await titles()).length} events`);
  const bar = page.locator(".bars a").last();
  const [, events] = /: (\d+) event/.exec((await bar.getAttribute("title")) ?? "") ?? [];
  await bar.click();
  await shows(page, "a.button", "Clear");
  assert.equal((await titles()).length, Number(events));
  assert.equal(store.sh("wardfs log -n 1"), head);
});

test("the keyboard alone gets from the list to the reason for a line, and back", async () => {
  await visit("");
  await pressUntil("Tab", "sales");
  await page.keyboard.press("Enter");
  await page.locator(".timeline").waitFor();
  await page.keyboard.press("2");
  await page.locator(".listing").waitFor();
  for (const name of ["drafts", "quote.md"]) {
    await pressUntil("j", name);
    await page.keyboard.press("Enter");
    await shows(page, "h1", name);
  }
  await pressUntil("j", "sales-agent");
  await page.keyboard.press("Enter");
  await explainsThePrice();
  await page.keyboard.press("Escape");
  await shows(page, "tr:has(a:focus)", "$102.00");
  await page.keyboard.press("1");
  await page.locator(".timeline").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("renewals\n");
  await shows(page, "#report", "this task");
  assert.equal(await page.locator("#task:focus").count(), 1);
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("ArrowRight");
  assert.equal(await page.locator(".bars a ~ a:focus").count(), 1);
  await pressUntil("Shift+Tab", "Report");
  const [report] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("Enter")]);
  assert.match(readFileSync(await report.path(), "utf8"), /List the customers/);
});

test("new events show by themselves, and the focus stays", async () => {
  await visit("sales/timeline");
  await pressUntil("j", "Plan");
  store.sh(`say prompt '"One more thing"'`);
  await shows(page, ".timeline .row", "One more thing");
  await shows(page, ".row:focus", "Plan");
});

test("an approval lets the refused change through", async () => {
  await visit("sales/approvals");
  await shows(page, ".item[aria-current]", "Approvals1");
  await shows(page, ".approval", /Waiting.*sent\/Q-2041.md/);
  await page.getByRole("button", { name: "Approve once" }).click();
  await shows(page, ".approval", "Approved once");
  store.sh("cp sales.mnt/drafts/quote.md sales.mnt/sent/Q-2041.md");
});

test("any two states are compared", async () => {
  await visit("sales/changes?from=before-discount&to=ready-to-send");
  assert.deepEqual(await page.locator("summary > code").allInnerTexts(), ["drafts/quote.md"]);
  await shows(page, "tr.removed", /^8-.*\$120.00/);
  await shows(page, "tr.added", /^8\+.*\$102.00/);
  assert.deepEqual(await page.locator("mark").allInnerTexts(), ["120", "102"]);
  await page.getByLabel("From").selectOption("base");
  await shows(page, "summary", /Added.*drafts\/renewals.txt/);
});

test("a rollback is previewed, previewed again after a change, and reversed", async () => {
  await visit("sales/snapshots");
  await page.locator("tr", { hasText: "before-discount" }).getByRole("button").click();
  await shows(page, "dialog li", /Modified.*drafts\/quote.md/);
  store.sh("echo late > sales.mnt/late");
  await page.locator("#confirm").click();
  await shows(page, "dialog li", /Deleted.*late/);
  assert.match(quote(), /102.00/);
  await page.locator("#confirm").click();
  await shows(page, "#toast", "Rolled back 3 paths");
  assert.match(quote(), /120.00/);
  await page.locator("#reverse").click();
  await page.locator("#confirm").click();
  await shows(page, "#toast", "Rolled back 3 paths");
  await visit("sales/files?path=drafts/quote.md");
  await shows(page, ".code", "$102.00");
});

test("the theme follows the system, and a choice is kept", async () => {
  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await ground(), light);
  await page.locator("#theme").click();
  await visit("");
  assert.equal(await ground(), light);
});

test("the price question is answered on an archived workspace", async () => {
  store.sh("wardfs unmount sales.mnt; wardfs archive");
  await visit("sales/files?path=drafts/quote.md&at=ready-to-send");
  await page.locator("tr", { hasText: "$102.00" }).getByRole("link").click();
  await explainsThePrice();
  await page.getByRole("link", { name: "pricing/discounts.md" }).click();
  await shows(page, ".code", "200 seats or more: 10%");
  await shows(page, "#chain", "Chain verified");
});

test("and on a destroyed one, but for the contents", async () => {
  store.sh("wardfs destroy --force");
  await visit("sales/files");
  await page.getByLabel("Path").fill("drafts/quote.md");
  await page.keyboard.press("Enter");
  await page.locator("tr", { hasText: "sed -i" }).getByRole("link").first().click();
  await explainsThePrice();
  assert.doesNotMatch(await page.locator("body").innerText(), /Priority support/);
});

test("the proof holds a checkpoint, and names an event that was altered", async () => {
  await visit("sales/proof");
  await shows(page, ".facts", "Unsigned tailNone");
  const [saved] = await Promise.all([page.waitForEvent("download"), page.locator("#save").click()]);
  const checkpoint = readFileSync(await saved.path(), "utf8");
  /** @type {[string, string][]} */
  const checks = [
    [checkpoint, "still holds"],
    [checkpoint.replace(/seq \d+/, "seq 2"), "does not match its signature"],
    ["hello", "not one checkpoint"],
  ];
  for (const [text, verdict] of checks) {
    await page.locator("#outside").fill(text);
    await page.locator("#compare").click();
    await shows(page, "#outside-verdict", verdict);
  }
  const record = JSON.parse(store.sh("wardfs status --json")).audit_db;
  store.sh(`sqlite3 '${record}' 'UPDATE events SET ts = ts + 1 WHERE seq = 7'`);
  await visit("sales/proof");
  await shows(page, ".verdict", "broken at event 7");
  await shows(page, "#chain", "Chain broken");
  assert.deepEqual(faults, []);
});
