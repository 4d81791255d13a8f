// A store of its own, `wardfs ui` on it, and Chromium. $WARDFS is the binary, $CHROMIUM the browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.WARDFS ?? "target/debug/wardfs");
const PATIENCE_MS = 60_000;
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
const PRELUDE = `set -euo pipefail
say() { printf '{"type":"%s","payload":%s}\\n' "$1" "$2" | wardfs record -q; }
`;

export class Store {
  dir = realpathSync(mkdtempSync(join(tmpdir(), "wardfs-console-")));
  /** @type {NodeJS.ProcessEnv} */
  env = {
    PATH: `${dirname(BINARY)}:${process.env.PATH}`,
    HOME: join(this.dir, "home"),
    WARDFS_HOME: join(this.dir, "store"),
    LC_ALL: "C.UTF-8",
  };
  /** @type {(() => unknown)[]} */
  #ends = [];

  constructor() {
    mkdirSync(join(this.dir, "home"));
  }

  /**
   * Runs bash in `dir`, with `say TYPE PAYLOAD` to record an event.
   * @param {string} script
   */
  sh(script) {
    const options = { cwd: this.dir, env: this.env, timeout: 4 * PATIENCE_MS };
    return execFileSync("bash", ["-c", PRELUDE + script], { ...options, stdio: "pipe" }).toString();
  }

  /** @returns {Promise<{url: string, port: number, token: string}>} */
  async serve() {
    const ui = spawn(BINARY, ["ui", "--json"], {
      env: this.env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(ui, "exit");
    this.#ends.push(() => ui.kill() && exited);
    for await (const line of createInterface(ui.stdout)) {
      return JSON.parse(line);
    }
    throw new Error("wardfs ui printed no address");
  }

  /** Opens the console. `faults` gathers script errors, alerts and requests to anywhere else. */
  async open() {
    const { url } = await this.serve();
    const found = () => execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
    const executablePath = process.env.CHROMIUM ?? found();
    const browser = await chromium.launch({ executablePath, args: QUIET });
    this.#ends.push(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, locale: "en-GB" });
    page.setDefaultTimeout(PATIENCE_MS);
    const { origin } = new URL(url);
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    page.on("request", (it) => new URL(it.url()).origin === origin || faults.push(it.url()));
    page.on("console", (it) => /Security Policy|Trusted/.test(it.text()) && faults.push(it.text()));
    await page.goto(url);
    /** @param {string} address after `#/` */
    const visit = async (address) => {
      await page.goto("about:blank");
      await page.goto(`${origin}/#/${address}`);
      await page.locator("main[aria-busy=false]").waitFor();
    };
    return { page, origin, faults, visit };
  }

  async remove() {
    for (const end of this.#ends.reverse()) {
      await end();
    }
    const log = readFileSync(join(this.dir, "store/daemon.log"), "utf8");
    this
      .sh(`awk -v dir="$PWD/" '$3 == "fuse.wardfs" && index($2, dir) == 1 { print $2 }' /proc/mounts |
      xargs -rn1 wardfs unmount --lazy
      wardfs stop; rm -rf --one-file-system "$PWD"`);
    assert.doesNotMatch(log, /panicked/);
  }
}

/**
 * Waits until an element has a text, and fails with what it has instead.
 * @param {import("playwright-core").Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export async function shows(page, selector, text) {
  const all = page.locator(selector);
  await all
    .filter({ hasText: text })
    .first()
    .waitFor()
    .catch(async () => {
      assert.fail(`${selector} lacks ${text} in:\n${await page.locator("body").innerText()}`);
    });
}
