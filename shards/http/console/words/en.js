// The console in English.

/** @import { Place } from "../wire.d.ts" */

export const en = {
  // The frame
  sections: {
    overview: "Overview",
    topics: "Topics",
    groups: "Groups",
    queues: "AMQP",
    search: "Messages",
    pending: "Pending",
  },
  roles: {
    asyncMaster: "async master",
    syncMaster: "sync master",
    slave: "slave",
  },
  units: {
    day: "d",
    hour: "h",
    minute: "min",
    second: "s",
  },
  otherLanguage: "中文",
  theme: "Light or dark",
  live: "Live",
  notLive: "Not live",
  loading: "Loading…",
  unreachable: "Cannot get this broker's status.",
  noAnswer: "The broker does not answer. Check that it is running and can be reached.",
  /** @type {(time: string) => string} */
  shownAsOf: (time) => `What is shown is from ${time}.`,
  /** @type {(master: string) => string} */
  slaveOf: (master) =>
    `This broker is a slave. Its master is ${master}. Go there to see who is consuming, and to make changes.`,
  slaveAlone: "This broker is a slave, and is following no master now.",
  /** @type {(version: string, age: string, zone: string) => string} */
  footer: (version, age, zone) => `Kerolox ${version} · in this role for ${age} · times are in ${zone}`,
  filter: "Filter by name",
  /** @type {(first: string, last: string, total: string) => string} */
  extent: (first, last, total) => `${first}–${last} of ${total}`,
  previous: "Previous",
  next: "Next",
  close: "Close",

  // The overview
  problem: "Problem:",
  /** @type {(count: number) => string} */
  problemCount: (count) => `${count} ${count === 1 ? "problem" : "problems"}`,
  /** @type {(count: number) => string} */
  stuckCount: (count) => `${count} ${count === 1 ? "group is" : "groups are"} stuck`,
  noneStuck: "No group is stuck.",
  /** @type {(count: string) => string} */
  noneStuckOf: (count) => `Of the ${count} groups that are furthest behind, none is stuck.`,
  /** @type {(lag: string, age: string) => string} */
  behindBy: (lag, age) => `${lag} behind, the oldest for ${age}`,
  connections: "Connections",
  failedSends: "Failed sends",
  deniedRequests: "Denied requests",
  activity: "Activity",
  throughput: "Messages a second",
  in: "In",
  out: "Out",
  sendLatency: "Send latency",
  coreLoad: "Load on each core",
  busiest: "Busiest",
  mean: "Mean",
  disk: "Disk",
  used: "Used",
  /** @type {(free: string, total: string) => string} */
  freeOf: (free, total) => `${free} free of ${total}`,
  furthestBehind: "Furthest behind",
  allGroups: "All groups",
  cluster: "Cluster",
  noNodes: "The name servers know of no broker.",
  broker: "Broker",
  role: "Role",
  address: "Address",
  master: "Master",
  /** @type {(id: number) => string} */
  slaveNumber: (id) => `Slave ${id}`,
  replica: "Replica",
  state: "State",
  behind: "Behind",
  following: "Following",
  inSync: "In sync",
  catchingUp: "Catching up",
  disconnected: "Disconnected",

  // Topics
  topic: "Topic",
  noTopics: "No topics to show.",
  showInternal: "Internal topics",
  access: "Access",
  readWrite: "Read and write",
  readOnly: "Read only",
  writeOnly: "Write only",
  closed: "Closed",
  messagesKept: "Messages kept",
  retention: "Retention",
  forEver: "For ever",
  queue: "Queue",
  queues: "Queues",
  noQueues: "No queues.",
  start: "Start",
  end: "End",
  newest: "Newest",
  newestMessages: "Newest messages",
  noMessages: "No messages.",
  searchTopic: "Search by key",

  // Groups
  group: "Group",
  noGroups: "No groups to show.",
  consuming: "Online",
  offline: "Offline",
  members: "Members",
  noMembers: "Nobody is connected.",
  lag: "Lag",
  oldest: "Oldest waiting",
  offset: "Offset",
  lockedBy: "Locked by",
  clientId: "Client id",
  clientLanguage: "Language",
  subscriptions: "Subscriptions",
  deadLetters: "Dead letters",
  noDeadLetters: "No dead letters are waiting.",
  whyStuck: "Why it is stuck",
  seeMessage: "See the message",
  obstacles: {
    noMembers: {
      name: "No members",
      cause: "Messages are waiting, and no consumer is connected.",
      remedy:
        "Start the consumer, and check its group name and name server address. If the group is retired, delete it.",
    },
    disabled: {
      name: "Disabled",
      cause: "Consuming is switched off for this group.",
      remedy: "Turn consumeEnable back on, as with mqadmin updateSubGroup -s true.",
    },
    unreadable: {
      name: "Topic unreadable",
      /** @type {(topic: string) => string} */
      cause: (topic) => `The topic ${topic} may not be read.`,
      remedy: "Allow reading again, as with mqadmin updateTopicPerm -p 6, and check brokerPermission.",
    },
    conflictingSubscriptions: {
      name: "Conflicting subscriptions",
      cause: "Its members ask for different topics or filters, so some messages are missed.",
      remedy: "Give every member the same subscriptions, or give each application a group of its own.",
    },
    repeatedClientId: {
      name: "Repeated client id",
      cause: "Two members have the same client id, so some queues have no reader.",
      remedy: "Give each process its own instanceName, and restart it.",
    },
    blockedInOrder: {
      name: "Blocked in order",
      /** @type {(at: Place, client: string) => string} */
      cause: (at, client) =>
        `${client} cannot get past offset ${at.offset} in queue ${at.queue} of ${at.topic}, so all after it wait.`,
      remedy:
        "Look in that consumer's log for why it fails. To give up on the message, set its maxReconsumeTimes, which makes it a dead letter.",
    },
    unfinished: {
      name: "Unfinished message",
      /** @type {(at: Place) => string} */
      cause: (at) =>
        `A member was given offset ${at.offset} in queue ${at.queue} of ${at.topic} a while ago, and has not finished with it.`,
      remedy:
        "Look for a handler that hangs, or a consumer that does not commit. Restarting it delivers the message again.",
    },
  },

  // AMQP
  amqpTitles: {
    queues: "AMQP queues",
    exchanges: "AMQP exchanges",
  },
  vhost: "Virtual host",
  onlyVhost: "Only this virtual host",
  features: "Features",
  flags: {
    isDurable: "Durable",
    isExclusive: "Exclusive",
    isAutoDelete: "Auto-delete",
    isInternal: "Internal",
  },
  arguments: "Arguments",
  argument: "Argument",
  value: "Value",
  ready: "Ready",
  unacknowledged: "Unacknowledged",
  consumers: "Consumers",
  onDisk: "On disk",
  exchange: "Exchange",
  exchanges: "Exchanges",
  noExchanges: "No exchanges to show.",
  exchangeType: "Type",
  alternate: "Alternate exchange",
  bindings: "Bindings",
  bindingsFrom: "Bindings from it",
  bindingsTo: "Bindings to it",
  noBindings: "No bindings to show.",
  routingKey: "Routing key",
  headers: "Headers",
  anyOf: "Any of",
  allOf: "All of",
  destination: "Destination",

  // Messages
  id: "Id",
  offsetId: "Offset id",
  stored: "Stored",
  tag: "Tag",
  key: "Key",
  body: "Body",
  bodyCut: "Only the start of the body is shown.",
  queueAndOffset: "Queue / offset",
  sender: "Sent from",
  size: "Size",
  properties: "Properties",
  keyOrId: "Key or message id",
  anyTopic: "Any",
  search: "Search",
  searchHint: "Give a key, a message id or an offset id, to see what became of the message.",
  notFound: "This broker has no such message. It may be on another, or past its retention.",
  events: {
    sent: "Sent",
    delayed: "Delayed",
    released: "Released to its queue",
    cancelled: "Cancelled",
    undecided: "Transaction undecided",
    committed: "Committed",
    rolledBack: "Rolled back",
    waiting: "Waiting",
    leased: "With a member",
    delivered: "Delivered",
    retried: "Retried",
    deadLettered: "Dead-lettered",
    redriven: "Re-driven",
  },
  asOfNow: "As things stand",
  deliveredNote: "unless a filter or a reset passed it over",
  /** @type {(number: number) => string} */
  attempt: (number) => `attempt ${number}`,
  /** @type {(time: string) => string} */
  dueAt: (time) => `due ${time}`,
  held: {
    timer: "Timed messages",
    transaction: "Open transactions",
  },
  due: "Due",
  onlyTopic: "Only this topic",
  nothingPending: "Nothing is pending.",

  // Changes
  sendTest: "Send a test message",
  /** @type {(topic: string) => string} */
  sendWarning: (topic) => `Every group that reads ${topic} will get it, like any other message.`,
  send: "Send",
  sentAs: "Sent, with the id",
  resetOffsets: "Reset offsets",
  /** @type {(group: string) => string} */
  resetOf: (group) => `Reset the offsets of ${group}`,
  moveTo: "Move to",
  targets: {
    time: "A time",
    earliest: "The oldest message",
    latest: "The end, skipping everything",
  },
  time: "Time",
  preview: "Preview",
  offsetNow: "Offset now",
  offsetAfter: "Offset after",
  /** @type {(again: string, skipped: string) => string} */
  resetEffect: (again, skipped) => `Messages to deliver again: ${again}. Messages skipped: ${skipped}.`,
  nothingChangedYet: "Nothing has changed yet. This is for this broker's queues only.",
  resetDone: "The offsets are reset.",
  redrive: "Re-drive",
  redriveTitle: "Re-drive dead letters",
  /** @type {(group: string) => string} */
  redriveWarning: (group) =>
    `They go to ${group} alone, oldest first, and keep their ids. Fix what made them fail first.`,
  howMany: "How many",
  /** @type {(count: string, total: string) => string} */
  redriven: (count, total) => `Re-drove ${count} of ${total}.`,
  drops: {
    purgeQueue: {
      label: "Purge",
      /** @type {(queue: string, vhost: string, count: string) => string} */
      warning: (queue, vhost, count) =>
        `Every ready message of ${queue} in ${vhost} will be dropped: ${count} just now. That cannot be undone. Those that consumers hold stay.`,
      /** @type {(count: string) => string} */
      done: (count) => `Messages dropped: ${count}.`,
    },
    deleteQueue: {
      label: "Delete queue",
      /** @type {(queue: string, vhost: string, count: string) => string} */
      warning: (queue, vhost, count) =>
        `${queue} in ${vhost} will be deleted with its bindings and its messages: ${count} just now. That cannot be undone. Its consumers are cancelled.`,
      /** @type {(count: string) => string} */
      done: (count) => `It is deleted. Messages dropped: ${count}.`,
    },
  },
  endings: {
    cancel: {
      label: "Cancel delivery",
      warning: "This message will never be delivered. That cannot be undone.",
      done: "It is cancelled.",
    },
    commit: {
      label: "Commit",
      warning: "This message will be delivered. Make sure that its producer's own transaction was committed.",
      done: "It is committed.",
    },
    rollBack: {
      label: "Roll back",
      warning: "This message will never be delivered. Make sure that its producer's own transaction was not committed.",
      done: "It is rolled back.",
    },
  },
};
