// Does what it is told with the Node.js client. `agent.rs` describes the orders.

import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } from "rocketmq-client-nodejs";

// The package does not export these enumerations.
const [TAG, SQL] = [1, 2];
const [COMMIT, ROLLBACK] = [1, 2];

const kept = [null];
const handled = new Map();
const keep = (thing) => kept.push(thing) - 1;

function seen(message) {
  if (message.corrupted) throw new Error("the digest is wrong");
  const draft = {
    body: message.body.toString(),
    tag: message.tag || null,
    keys: message.keys.toSorted(),
    properties: Object.fromEntries(message.properties),
    group: message.messageGroup || null,
    dueSeconds: message.deliveryTimestamp ? Math.floor(message.deliveryTimestamp / 1000) : null,
  };
  return {
    number: keep(message),
    id: message.messageId,
    topic: message.topic,
    attempt: message.deliveryAttempt,
    draft,
  };
}

function options({ endpoints, user, secret }) {
  return { endpoints, namespace: "", sessionCredentials: user ? { accessKey: user, accessSecret: secret } : undefined };
}

function consumerOptions(order) {
  const filter = new FilterExpression(order.filter, order.isSql ? SQL : TAG);
  return { ...options(order), consumerGroup: order.group, subscriptions: new Map([[order.topic, filter]]) };
}

async function started(client) {
  await client.startup();
  return keep(client);
}

const verbs = {
  producer(_, order) {
    const check = async (half) => (half.body.toString().startsWith("commit") ? COMMIT : ROLLBACK);
    return started(new Producer({ ...options(order), topic: order.topic, checker: { check } }));
  },
  simple: (_, order) => started(new SimpleConsumer({ ...consumerOptions(order), awaitDuration: 1000 })),
  async push(_, order) {
    const all = [];
    const consume = (message) => {
      all.push(seen(message));
      const body = message.body.toString();
      const fails = body === "fail" || (body === "fail once" && message.deliveryAttempt === 1);
      return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    };
    const number = await started(new PushConsumer({ ...consumerOptions(order), messageListener: { consume } }));
    handled.set(number, all);
    return number;
  },
  handled: (_, order) => handled.get(order.client),
  async send(producer, { topic, draft, ending }) {
    const message = {
      topic,
      body: Buffer.from(draft.body),
      tag: draft.tag ?? undefined,
      keys: draft.keys,
      properties: new Map(Object.entries(draft.properties)),
      messageGroup: draft.group ?? undefined,
      deliveryTimestamp: draft.dueSeconds ? new Date(draft.dueSeconds * 1000) : undefined,
    };
    const transaction = ending ? producer.beginTransaction() : undefined;
    const receipt = await producer.send(message, transaction);
    if (ending === "commit" || ending === "rollback") await transaction[ending]();
    return { id: receipt.messageId, handle: receipt.recallHandle };
  },
  recall: async (producer, order) => (await producer.recallMessage(order.topic, order.handle)).messageId,
  receive: async (consumer, order) => (await consumer.receive(32, order.seconds * 1000)).map(seen),
  ack: (consumer, order) => consumer.ack(kept[order.message]),
  hide: (consumer, order) => consumer.changeInvisibleDuration(kept[order.message], order.seconds * 1000),
  close: (client) => client.shutdown(),
};

async function answer(order) {
  try {
    return { id: order.id, result: (await verbs[order.verb](kept[order.client], order)) ?? true };
  } catch (failure) {
    return { id: order.id, error: inspect(failure, { depth: 5 }) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  answer(JSON.parse(line)).then((it) => console.log(JSON.stringify(it)));
}
process.exit(0);
