/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { en } from "../console/words/en.js";
import { zh } from "../console/words/zh.js";
import { MASTER, SLAVE, shows, withPage } from "./rig.js";

const MARKUP = "<img/src=x/onerror=alert(1)>";
const MARKED_BODY = `</pre>${MARKUP}⟨U+202E⟩⟨U+001B⟩[2J灯`;
const ODD_NAME = '<script>alert("1")</script>⟨U+000A⟩⟨U+001B⟩[2J⟨U+202E⟩\\&#%灯';

/** @param {Page} page */
function partsOf(page) {
  const dialog = page.locator("dialog");
  return {
    dialog,
    main: page.locator("main"),
    rows: page.locator("main tbody tr"),
    /** @param {string} title */
    card: (title) => page.locator(`section[aria-label="${title}"]`),
    /** @param {string} name */
    follow: (name) => page.getByRole("link", { name, exact: true }).first().click(),
    /** @param {string} name */
    press: (name, within = page.locator("body")) => within.getByRole("button", { name, exact: true }).click(),
    /** @type {(outcome: string) => Promise<void>} */
    async confirm(outcome) {
      await dialog.locator("button.danger").click();
      await shows(dialog.getByRole("status"), outcome);
      await page.keyboard.press("Escape");
    },
  };
}

for (const [language, locale, words] of /** @type {const} */ ([
  ["en", "en-GB", en],
  ["zh", "zh-CN", zh],
])) {
  const [topic, group] = [`orders-${language}`, `billing-${language}`];

  test(`every page and action, in ${locale}`, () =>
    withPage(locale, async (page) => {
      const { dialog, main, rows, card, follow, press, confirm } = partsOf(page);
      /** @type {(key: string, ...texts: string[]) => Promise<void>} */
      const story = async (key, ...texts) => {
        await page.goto(`${MASTER}#/search?${new URLSearchParams({ text: key, topic })}`);
        await shows(page.locator(".story"), ...texts);
      };

      await page.goto(MASTER);
      const { cause, remedy } = words.obstacles.noMembers;
      await shows(page.locator(".stuck li"), group, cause, remedy);
      await shows(card(words.cluster), "broker-a", words.master, words.following);
      await shows(page.locator(".chart:has(.line[d^=M])"), words.disk, "%");

      await follow(words.sections.topics);
      await shows(main, words.extent("1", "50", "62"));
      await press(words.next);
      await shows(main, words.extent("51", "62", "62"), "sensor-69");
      await page.getByLabel(words.filter).fill(topic.toUpperCase());
      await shows(main, words.extent("1", "1", "1"));
      await follow(topic);
      await shows(card(words.newestMessages), MARKED_BODY);
      assert.equal(await main.locator("img").count(), 0);

      await press(words.sendTest);
      await dialog.getByLabel(words.body).fill("<b>a test</b>");
      await dialog.getByLabel(words.key).fill("tried");
      await press(words.send, dialog);
      await dialog.getByRole("link").click();
      await shows(page.locator(".story"), "<b>a test</b>", "tried", words.events.sent);

      await page.getByLabel(words.keyOrId).fill(MARKUP);
      await press(words.search);
      await shows(page.locator(".timeline"), words.events.sent, words.events.deadLettered, group);
      assert.equal(await main.locator("pre").textContent(), MARKED_BODY);
      // The tag and the key, each also as a property, and the name and value of one more.
      assert.equal(await main.getByText(MARKUP, { exact: true }).count(), 6);
      assert.equal(await main.locator("img").count(), 0);

      await follow(words.sections.groups);
      await shows(rows, group, words.obstacles.noMembers.name);
      await follow(group);
      await shows(card(words.whyStuck), remedy);
      await press(words.resetOffsets);
      await dialog.getByLabel(words.moveTo).selectOption("earliest");
      await press(words.preview, dialog);
      await shows(dialog, words.resetEffect("1", "0"));
      // Another choice needs another rehearsal, which finds that the first has changed nothing.
      await dialog.getByLabel(words.moveTo).selectOption("latest");
      await press(words.preview, dialog);
      await shows(dialog, words.resetEffect("0", "3"));
      await confirm(words.resetDone);
      await card(words.whyStuck).waitFor({ state: "detached" });

      await shows(card(words.deadLetters), MARKED_BODY);
      await press(words.redrive);
      await confirm(words.redriven("1", "1"));
      await shows(card(words.deadLetters), words.noDeadLetters);

      await follow(words.sections.pending);
      await page.getByPlaceholder(words.onlyTopic).fill(topic);
      await page.keyboard.press("Enter");
      await shows(main, words.extent("1", "1", "1"), MARKUP);
      await press(words.endings.cancel.label);
      await confirm(words.endings.cancel.done);
      await shows(main, words.nothingPending);
      await follow(words.held.transaction);
      await press(words.endings.commit.label, rows.filter({ hasText: "kept" }));
      await confirm(words.endings.commit.done);
      await press(words.endings.rollBack.label, rows.filter({ hasText: "dropped" }));
      await confirm(words.endings.rollBack.done);
      await shows(main, words.nothingPending);

      await story("later", words.events.delayed, words.events.cancelled);
      await story("kept", words.events.committed);
      await story("dropped", words.events.rolledBack);
    }));

  test(`AMQP's queues and exchanges, in ${locale}`, () =>
    withPage(locale, async (page) => {
      const { main, rows, card, follow, press, confirm } = partsOf(page);
      await page.goto(MASTER);
      await follow(words.sections.queues);
      await shows(main, "shop-en", "shop-zh");
      await page.getByLabel(words.onlyVhost).fill(`shop-${language}`);
      await shows(main, words.extent("1", "3", "3"));
      await shows(rows, "orders", words.flags.isDurable, "x-max-length=100");
      await follow(ODD_NAME);
      await shows(card(words.bindingsTo), "colour=<b>red</b>", words.anyOf);
      assert.equal(await main.locator("script, b").count(), 0);
      await press(words.drops.purgeQueue.label);
      await confirm(words.drops.purgeQueue.done("2"));
      await press(words.drops.deleteQueue.label);
      await confirm(words.drops.deleteQueue.done("0"));

      await follow(words.sections.queues);
      await follow(words.exchanges);
      await shows(rows, "events", "topic", "unrouted");
      await follow("events");
      await shows(card(words.bindingsFrom), "order.*", "orders", "sorter");
    }));
}

test("a slave says what it is, preferences last, and stale data is marked", () =>
  withPage("en-GB", async (page) => {
    const { main, press } = partsOf(page);
    const banners = page.locator(".banners");
    await page.goto(`${SLAVE}#/groups`);
    await shows(main, "billing-en");
    assert.equal(await main.getByText(en.obstacles.noMembers.name).count(), 0);
    await page.goto(`${SLAVE}#/queue?vhost=shop-en&name=orders`);
    await shows(page.locator(".tiles > div"), en.ready, "3");
    assert(await page.getByText(en.drops.purgeQueue.label).isHidden());
    await page.goto(`${SLAVE}#/topic?name=sensor-10`);
    await shows(banners, "is a slave", "Its master is 127.0.0.1:");
    await shows(main, "20 °C");
    assert(await page.getByText(en.sendTest).isHidden());

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await press(en.theme);
    await press(en.otherLanguage);
    await shows(main, zh.newestMessages, "20 °C");
    assert.notEqual(await background(), light);

    await page.context().setOffline(true);
    await shows(banners, zh.unreachable, zh.noAnswer);
    await shows(main, "20 °C");
    await page.context().setOffline(false);
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await page.getByText(zh.unreachable).waitFor({ state: "detached" });
  }));

test("only what is on screen is polled", () =>
  withPage("en-GB", async (page) => {
    const { main, follow } = partsOf(page);
    await page.clock.install();
    await page.goto(SLAVE);
    await follow(en.sections.topics);
    await shows(main, "sensor-10");
    const asked = await page.evaluateHandle(() => {
      /** @type {Set<string>} */
      const operations = new Set();
      const { fetch } = window;
      window.fetch = (address, request) => {
        operations.add(JSON.parse(String(request?.body)).op);
        return fetch(address, request);
      };
      Object.defineProperty(document, "hidden", { value: true, configurable: true });
      return operations;
    });
    const askedInAWhile = async () => {
      await page.clock.runFor(6000);
      return asked.evaluate((it) => [...it].sort());
    };
    assert.deepEqual(await askedInAWhile(), []);
    await page.evaluate(() => Reflect.deleteProperty(document, "hidden"));
    assert.deepEqual(await askedInAWhile(), ["status", "topics"]);
  }));

test("another site reads and changes nothing, even once the browser has the login", async () => {
  await using site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (site.address());

  await withPage("en-GB", async (page) => {
    const { card } = partsOf(page);
    await page.goto(`${MASTER}#/topic?name=sensor-11`);
    await shows(card(en.newestMessages), "20 °C");
    await page.goto(`http://127.0.0.1:${port}/`);

    for (const broker of [MASTER, SLAVE]) {
      const obtained = await page.evaluate(tryEverything, broker);
      assert.deepEqual(obtained, []);
    }
    const frames = page.frames().slice(1);
    assert.equal(frames.length, 4);
    for (const frame of frames) assert(frame.url().startsWith("chrome-error:"), frame.url());

    // A link is all that works.
    await page.evaluate((address) => location.assign(address), `${MASTER}#/topic?name=sensor-11`);
    await shows(card(en.newestMessages), "20 °C");
    assert.equal(await card(en.newestMessages).locator("tbody tr").count(), 1);
  });
});

/**
 * Runs in the other site's page, and returns the names of the ways that got something.
 * @param {string} broker
 */
async function tryEverything(broker) {
  const [start, end] = ['{"op":"send","topic":"sensor-11","body":"', '"}'];
  /** @type {RequestInit} */
  const post = { method: "POST", credentials: "include", body: start + end };
  /** @type {(tag: string, properties: object) => Promise<unknown>} */
  const embed = (tag, properties) =>
    new Promise((onload, onerror) => {
      document.body.append(Object.assign(document.createElement(tag), { onload, onerror }, properties));
    });
  const ways = {
    metrics: fetch(`${broker}metrics`, { credentials: "include" }),
    json: fetch(`${broker}api`, { ...post, headers: { "content-type": "application/json" } }),
    blind: fetch(`${broker}api`, { ...post, mode: "no-cors" }),
    script: embed("script", { src: `${broker}words/en.js`, type: "module" }),
    style: embed("link", { href: `${broker}style.css`, rel: "stylesheet" }),
    image: embed("img", { src: `${broker}icon.svg` }),
  };
  const outcomes = await Promise.allSettled(Object.values(ways));

  await embed("iframe", { src: broker });
  const target = Object.assign(document.createElement("iframe"), { name: broker });
  const form = Object.assign(document.createElement("form"), {
    action: `${broker}api`,
    method: "post",
    enctype: "text/plain",
    target: broker,
  });
  form.append(Object.assign(document.createElement("input"), { name: start, value: end }));
  document.body.append(target, form);
  await new Promise((resolve) => {
    target.onload = resolve;
    form.submit();
  });
  return Object.keys(ways).filter((_, index) => outcomes[index]?.status === "fulfilled");
}
