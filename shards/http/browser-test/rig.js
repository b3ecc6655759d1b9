// The browser, and the brokers that tests/admin/console.rs has started.

/** @import { Locator, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";
import { chromium } from "playwright-core";

const { KEROLOX_MASTER, KEROLOX_SLAVE } = process.env;
assert(KEROLOX_MASTER && KEROLOX_SLAVE, "run this with `cargo test --test admin console`");

/** It needs a login. */
export const MASTER = `http://${KEROLOX_MASTER}/`;
/** It needs none. */
export const SLAVE = `http://${KEROLOX_SLAVE}/`;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * Gives `use` a page in a new profile, and fails if a script throws, breaks the page's policy, opens an alert or
 * asks anything of an address but loopback.
 * @type {(locale: string, use: (page: Page) => Promise<void>) => Promise<void>}
 */
export async function withPage(locale, use) {
  await using context = await browser.newContext({
    locale,
    httpCredentials: { username: "operator", password: "open:sesame" },
  });
  /** @type {string[]} */
  const faults = [];
  context.on("weberror", (it) => faults.push(String(it.error())));
  context.on("dialog", (it) => faults.push(`an alert of ${it.message()}`));
  context.on("console", (it) => /violates.*-src|Trusted/.test(it.text()) && faults.push(it.text()));
  context.on("request", (it) => new URL(it.url()).hostname === "127.0.0.1" || faults.push(it.url()));
  const page = await context.newPage();
  try {
    await use(page);
  } catch (cause) {
    throw new Error(`${faults}\n${page.url()} shows:\n${await page.locator("body").innerText()}`, { cause });
  }
  assert.deepEqual(faults, []);
}

/**
 * Waits until it shows all of the texts.
 * @type {(place: Locator, ...texts: string[]) => Promise<void>}
 */
export const shows = (place, ...texts) =>
  texts
    .reduce((it, hasText) => it.filter({ hasText }), place)
    .first()
    .waitFor();
