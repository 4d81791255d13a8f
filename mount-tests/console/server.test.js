// The server's checks of each request, and the pages of a long record.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { Store } from "./harness.js";

const store = new Store();
after(() => store.remove());
store.env.WARDFS_WORKSPACE = "demo";
store.sh("mkdir root mnt; echo one > root/a; wardfs create demo --from root; wardfs mount mnt");
const { port, token } = await store.serve();
const target = { workspace: "demo" };

/**
 * @param {string} path
 * @param {{method?: string, headers?: Record<string, string>, body?: string}} [changes]
 */
async function send(path, { method = "POST", headers, body = JSON.stringify({ target }) } = {}) {
  const all = { authorization: `Bearer ${token}`, ...headers };
  const sent = request({ host: "127.0.0.1", port, path, method, headers: all, agent: false });
  const [response] = await once(sent.end(method === "GET" ? "" : body), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {object} ask
 * @returns {Promise<Answers[Name]>}
 */
async function call(name, ask) {
  const { status, body } = await send(`/api/${name}`, { body: JSON.stringify({ target, ...ask }) });
  assert.equal(status, 200, body);
  return JSON.parse(body);
}

/** @param {object} ask */
async function allRows(ask) {
  const rows = [];
  for (let before = /** @type {number | null} */ (2 ** 40); before;) {
    /** @type {Answers["timeline"]} */
    const page = await call("timeline", { ...ask, before });
    rows.push(...page.rows);
    before = page.older;
  }
  return rows;
}

test("it listens on loopback alone, and a port in use is one clear error", () => {
  const hex = port.toString(16).toUpperCase().padStart(4, "0");
  const sockets = readFileSync("/proc/net/tcp", "utf8").matchAll(/(\w+):(\w+) 0+:0000 0A/g);
  const addresses = [...sockets].filter((it) => it[2] === hex).map((it) => it[1]);
  assert.deepEqual(addresses, ["0100007F"]);
  assert.throws(() => store.sh(`wardfs ui --port ${port}`), /cannot listen.*--port/s);
});

test("no call is served without the token, to another host's name or to another site", async () => {
  store.sh("echo two > mnt/a");
  const body = JSON.stringify({ target, to: "base" });
  /** @type {[Record<string, string>, number][]} */
  const refused = [
    [{ authorization: "" }, 401],
    [{ authorization: `Bearer ${token.slice(1)}` }, 401],
    [{ host: `rebound.invalid:${port}` }, 403],
    [{ host: `localhost.invalid:${port}` }, 403],
    [{ origin: "http://site.invalid" }, 403],
    [{ origin: `http://127.0.0.1:${port + 1}` }, 403],
    [{ origin: "null" }, 403],
  ];
  for (const [headers, status] of refused) {
    assert.equal((await send("/api/rollback", { headers, body })).status, status);
  }
  assert.equal(store.sh("cat mnt/a"), "two\n");
  const tunnel = { host: "localhost:7070", origin: "http://localhost:7070" };
  assert.equal((await send("/api/rollback", { headers: tunnel, body })).status, 200);
  assert.equal(store.sh("cat mnt/a"), "one\n");
});

test("bad requests get the error object, and pages their policy", async () => {
  const answers = [
    await send("/api/describe", { method: "GET" }),
    await send("/api/destroy"),
    await send("/../Cargo.toml", { method: "GET" }),
    await send("/api/timeline", { body: "{" }),
    await send("/api/timeline", { body: " ".repeat(70_000) }),
    await send("/api/trace", { body: JSON.stringify({ target, event: "999" }) }),
  ];
  assert.deepEqual(
    answers.map((it) => [it.status, JSON.parse(it.body).error.stage]),
    [405, 404, 404, 400, 413, 400].map((status) => [status, "ui"]),
  );
  const { headers, body } = await send("/", { method: "GET", headers: { authorization: "" } });
  assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  assert.ok(body.startsWith("<!doctype html>") && !body.includes(token));
});

test("pages hold every step once, with or without a filter", async () => {
  store.sh(`for n in {1..200}; do
      echo '{"type":"tool_call","payload":{"tool":"t'$((n % 2))'"}}'; echo '{"type":"tool_result"}'
    done | wardfs record -q`);
  /** @param {Row[]} rows */
  const joined = (rows) => rows.filter((row) => row.line?.tool).map((row) => !!row.result);
  assert.deepEqual(joined(await allRows({})), Array(200).fill(true));
  assert.deepEqual(joined(await allRows({ query: { tools: ["t1"] } })), Array(100).fill(true));
  const seqs = (await allRows({ flat: true })).map((row) => row.line?.seq).reverse();
  const { head_seq } = await call("describe", {});
  assert.deepEqual(seqs, [...Array(head_seq + 1).keys()].slice(1));
});

test("a long step is passed over, and says by how much", async () => {
  store.sh(
    `say tool_call '{"tool":"busy"}'; for _ in {1..2500}; do : < mnt/a; done; say tool_result {}`,
  );
  const [gap, step] = (await call("timeline", {})).rows;
  const [first = 0, last = 0] = gap?.passed ?? [];
  assert.equal(step?.line?.tool, "busy");
  assert.deepEqual([step.files[0]?.folded.open, last - first + 1], [2000, 500]);
});

test("long listings and diffs come in pages", async () => {
  store.sh(
    "mkdir mnt/wide; cd mnt/wide; for n in {100..619}; do echo $n > $n; done; wardfs snapshot s",
  );
  const [one, two] = await Promise.all(
    [0, 500].map((skip) => call("show", { at: "s", path: "wide", skip })),
  );
  assert.deepEqual([one?.entries.length, one?.whole, two?.entries[0]?.name], [500, null, "600"]);
  const { files, summary } = await call("diff", { skip: 100 });
  assert.deepEqual([files.length, files[0]?.path, summary], [100, "wide/200", null]);
  assert.match(files[0]?.patch ?? "", /^\+200$/m);
});
