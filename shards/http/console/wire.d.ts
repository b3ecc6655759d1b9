// The JSON of wire/src/operation, as far as the console uses it.

export type Page<Row> = { rows: Row[]; total: number };
export type Listing = { filter?: string; internal?: boolean; skip?: number; limit: number };
export type Target = "earliest" | "latest" | { time: number };
export type Held = "timer" | "transaction";

/** Each operation's fields, and its answer. */
export type Operations = {
  status: [object, Status];
  history: [{ afterMs: number }, Sample[]];
  nodes: [object, ClusterNode[]];
  topics: [Listing, Page<TopicRow>];
  topic: [{ topic: string }, Topic];
  groups: [Listing, Page<GroupRow>];
  group: [{ group: string }, Group];
  newest: [{ topic: string; limit: number }, Message[]];
  find: [{ text: string; topic: string | null }, Story[]];
  send: [{ topic: string; body: string; tag: string | null; key: string | null }, Message];
  reset: [{ group: string; topic: string; to: Target; rehearsal: boolean }, Moved[]];
  deadLetters: [{ group: string; limit: number }, Page<Message>];
  redrive: [{ group: string; limit: number }, Page<string>];
  pending: [{ kind: Held; topic: string | null; limit: number }, Page<Message>];
  cancel: [{ offsetId: string }, Message];
  resolve: [{ offsetId: string; commit: boolean }, Message];
  queues: [AmqpListing, Page<AmqpQueueRow>];
  queue: [AmqpName, AmqpQueueRow & { incoming: Page<Binding> }];
  purgeQueue: [AmqpName, { messages: number }];
  deleteQueue: [AmqpName, { messages: number }];
  exchanges: [AmqpListing, Page<ExchangeRow>];
  exchange: [AmqpName, ExchangeRow & { outgoing: Page<Binding>; incoming: Page<Binding> }];
};

export type Status = {
  cluster: string;
  broker: string;
  version: string;
  role: "asyncMaster" | "syncMaster" | "slave";
  problems: string[];
  startedMs: number;
  nowMs: number;
  topics: number;
  groups: number;
  pendingTimers: number;
  pendingTransactions: number;
  traffic: { failedSends: number; deniedRequests: number };
  cores: { connections: number }[];
  replicas: Replica[];
  master: string | null;
};
export type Replica = { brokerId: number; isConnected: boolean; isInSync: boolean; behindBytes: number };
export type ClusterNode = { cluster: string; broker: string; brokerId: number; address: string };
export type Sample = {
  timeMs: number;
  messagesIn: number;
  bytesIn: number;
  messagesOut: number;
  bytesOut: number;
  sendP50Us: number | null;
  sendP99Us: number | null;
  coreLoads: number[];
  disk: { totalBytes: number; freeBytes: number };
};

export type TopicRow = {
  topic: string;
  queues: number;
  isReadable: boolean;
  isWritable: boolean;
  messages: number;
  retentionMs: number | null;
};
export type Topic = TopicRow & {
  queueRows: { queue: number; start: number; end: number; newestMs: number | null }[];
  groups: GroupRow[];
};

export type GroupRow = {
  group: string;
  members: number;
  lag: number;
  lagMs: number;
  deadLetters: number;
  obstacles: Obstacle[];
};
export type Group = GroupRow & { topics: string[]; memberRows: Member[]; queueRows: QueueLag[] };
export type Member = { clientId: string; address: string; language: string; subscriptions: Record<string, string> };
export type QueueLag = {
  topic: string;
  queue: number;
  offset: number;
  end: number;
  lag: number;
  lagMs: number;
  lockedBy: string | null;
};
export type Place = { topic: string; queue: number; offset: number; messageId: string };
export type Obstacle =
  | { kind: "noMembers" | "disabled" | "conflictingSubscriptions" | "repeatedClientId" }
  | { kind: "unreadable"; topic: string }
  | ({ kind: "blockedInOrder"; clientId: string } & Place)
  | ({ kind: "unfinished" } & Place);
export type Moved = { queue: number; from: number; to: number };

export type AmqpName = { vhost: string; name: string };
export type AmqpListing = Omit<Listing, "internal"> & { vhost: string | null };
export type AmqpQueueRow = AmqpName & {
  isDurable: boolean;
  isExclusive: boolean;
  isAutoDelete: boolean;
  arguments: Record<string, string>;
  ready: number;
  unacknowledged: number;
  consumers: number;
  storedBytes: number;
};
export type ExchangeRow = AmqpName & {
  type: string;
  isDurable: boolean;
  isAutoDelete: boolean;
  isInternal: boolean;
  alternate: string | null;
  topic: string | null;
  bindings: number;
};
export type Binding = {
  source: string;
  key: string;
  destination: string;
  isToExchange: boolean;
  headers: Record<string, string | null>;
  matchesAny: boolean;
};

export type Message = {
  id: string;
  offsetId: string;
  topic: string;
  queue: number;
  offset: number | null;
  storedMs: number;
  dueMs: number | null;
  sender: string;
  retries: number;
  tag: string | null;
  keys: string[];
  properties: Record<string, string>;
  body: string;
  isBodyCut: boolean;
  storedBytes: number;
};
export type Story = { message: Message; steps: Step[] };
export type Step = { timeMs: number | null; group: string | null } & (
  | { event: "sent" | "released" | "cancelled" | "undecided" | "committed" | "rolledBack" }
  | { event: "waiting" | "delivered" | "deadLettered" | "redriven" }
  | { event: "delayed"; dueMs: number }
  | { event: "leased"; deliveries: number }
  | { event: "retried"; attempt: number; dueMs: number | null }
);
