// Names, contents and prompts stay text on every page, in Chromium.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { shows, Store } from "./harness.js";

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)<\\script>"'&amp; **b** [a](javascript:alert(3)) =SUM(A1)`;
const HOSTILE = `${MARKUP} \x1b[2J\u202e#?%41`;
const SHOWN = `${MARKUP} \\u{1b}[2J\\u{202e}#?%41`;

const store = new Store();
after(() => store.remove());
Object.assign(store.env, { MARKUP, HOSTILE, AS_JSON: JSON.stringify(HOSTILE) });
store.sh(String.raw`mkdir -p root/asked mnt; export WARDFS_WORKSPACE=odd
  echo 'workspace: {name: odd, root: ./root, view: {ask: [./asked]}}' > odd.yaml
  wardfs create -c odd.yaml; wardfs mount mnt; cd mnt; wardfs snapshot empty
  wardfs task start "$MARKUP"; say prompt "$AS_JSON"; say plan "$AS_JSON"; say constructor {}
  say tool_call "{\"tool\":\"<b>tool</b>\",\"args\":$AS_JSON}"
  mkdir "$HOSTILE"; echo "$HOSTILE" > "$HOSTILE/$HOSTILE"; ln -s "$HOSTILE" link; echo raw > $'\xff\n'
  cat "$HOSTILE/$HOSTILE"; touch "asked/$HOSTILE" || true
  say tool_result "{\"error\":$AS_JSON}"; wardfs task end; printf 'a\0b' > binary; seq 100000 > long`);
const { page, faults, visit } = await store.open();

/** @param {string[]} places each of which must show the text */
async function staysText(...places) {
  for (const place of places) {
    await shows(page, place, SHOWN);
  }
  const made = "main img, aside img, dialog img, body script, [onerror], a:not([href^='#/'])";
  assert.equal(await page.locator(made).count(), 0);
  assert.doesNotMatch(
    (await page.locator("body").textContent()) ?? "",
    /(?![\n\t])[\p{Cc}\u202e]/u,
  );
  assert.deepEqual(faults, []);
}

test("in the timeline and the decision tree", async () => {
  await visit("odd/timeline");
  await staysText("li:has-text('Prompt') .words", ".chip", "a.trouble");
  await shows(page, ".timeline b", "<b>tool</b>");
  await page.locator("a.trouble").first().click();
  await staysText(".tree p", ".tree pre", ".read");
  await page.locator("#inspector .facts a").click();
  await shows(page, "#report", "this task");
  assert.equal(await page.getByLabel("Task").inputValue(), MARKUP);
  await staysText(".words");
});

test("in listings, files and links", async () => {
  await visit("odd/files");
  await page.locator(".listing a.directory", { hasText: SHOWN }).click();
  await staysText("h1");
  await page.locator(".listing a").click();
  await staysText(".code .text");
  await visit("odd/files?path=link");
  await staysText(".empty");
  await visit("odd/files");
  await page.getByRole("link", { name: String.raw`\xFF\n` }).click();
  await shows(page, ".code .text", "raw");
});

test("in diffs, approvals, a rollback's preview and errors", async () => {
  await visit("odd/changes");
  await staysText("summary", "tr.added");
  await visit("odd/approvals");
  await staysText(".approval h2");
  await visit("odd/snapshots");
  await page.locator("tr", { hasText: "empty" }).getByRole("button").click();
  await staysText("dialog li");
  await visit(`odd/files?path=${encodeURIComponent(MARKUP)}`);
  await shows(page, "[role=alert]", MARKUP);
  await staysText();
});

test("binary and long files say what is left out", async () => {
  await visit("odd/files?path=binary");
  await shows(page, ".notice", "it is not text");
  await visit("odd/files?path=long");
  await shows(page, ".notice", "Only the first 3,000 lines");
});

test("the page's policy would stop markup that a script let in", async () => {
  const insert = () => void (document.body.innerHTML = "<b>bold</b>");
  await assert.rejects(page.evaluate(insert), /TrustedHTML/);
});
