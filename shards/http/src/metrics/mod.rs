//! The metrics. A `rocketmq_` name is the one that Apache's exporter serves, with its unit as a suffix, and a
//! `rabbitmq_` name is RabbitMQ's.

mod text;

use std::collections::BTreeMap;

use kerolox_wire::operation::{
    AmqpMetrics, Core, ExchangeMetrics, GroupMetrics, LATENCY_BOUNDS_US, Metrics, QueueMetrics,
    Replica, Role, Status, TopicMetrics, Traffic,
};

pub use text::CONTENT_TYPE;
use text::{Exposition, Labels};

/// A family's name, its help, and its value in a row.
type Column<Row, Value = u64> = (&'static str, &'static str, fn(&Row) -> Value);

const TOPIC: &[Column<TopicMetrics>] = &[
    ("rocketmq_messages_in_total", "Messages stored.", |it| it.messages_in),
    ("rocketmq_throughput_in_total", "Bytes stored.", |it| it.bytes_in),
];

const GROUP: &[Column<GroupMetrics>] = &[
    ("rocketmq_messages_out_total", "Messages delivered.", |it| it.messages_out),
    ("rocketmq_throughput_out_total", "Bytes delivered.", |it| it.bytes_out),
    ("rocketmq_consumer_lag_messages", "Messages not finished with.", |it| it.lag),
    ("rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest unfinished.", |it| it.lag_ms),
    ("rocketmq_consumer_inflight_messages", "Messages that members have.", |it| it.in_flight),
    ("rocketmq_consumer_ready_messages", "Messages not yet delivered.", |it| {
        it.lag.saturating_sub(it.in_flight)
    }),
];

const DEAD_LETTERS: &[Column<GroupMetrics>] = &[
    ("rocketmq_send_to_dlq_messages_total", "Dead letters made.", |it| it.dead_letters_ever),
    ("kerolox_dead_letters", "Dead letters not re-driven.", |it| it.dead_letters),
];

const QUEUE: &[Column<QueueMetrics>] = &[
    ("rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", |it| it.ready),
    ("rabbitmq_queue_messages_unacked", "Messages that consumers have.", |it| it.unacknowledged),
    ("rabbitmq_queue_messages", "Messages ready or unacknowledged.", |it| {
        it.ready + it.unacknowledged
    }),
    ("rabbitmq_queue_consumers", "Consumers.", |it| it.consumers),
    ("kerolox_queue_stored_bytes", "What the queue takes in the log.", |it| it.stored_bytes),
    ("kerolox_queue_messages_in_total", "Messages stored.", |it| it.messages_in),
    ("kerolox_queue_messages_out_total", "Messages delivered.", |it| it.messages_out),
];

const EXCHANGE: &[Column<ExchangeMetrics>] =
    &[("rabbitmq_cluster_exchange_bindings", "Bindings that lead from it.", |it| it.bindings)];

const CORE: &[Column<Core, f64>] = &[
    ("kerolox_core_cpu_seconds_total", "CPU time used.", |it| it.busy_us as f64 / 1e6),
    ("kerolox_core_connections", "Open connections.", |it| it.connections as f64),
];

const REPLICA: &[Column<Replica>] = &[
    ("kerolox_replica_connected", "1 if the slave is connected.", |it| it.is_connected.into()),
    ("kerolox_replica_in_sync", "1 if the slave is in sync.", |it| it.is_in_sync.into()),
    ("kerolox_replica_behind_bytes", "What the slave has yet to copy.", |it| it.behind_bytes),
];

pub fn render(Metrics { status, topics, groups, amqp }: &Metrics, is_ready: bool) -> String {
    let node = Labels::NONE.with("cluster", &status.cluster).with("node_type", "broker");
    let mut exposition = Exposition::new(node.with("node_id", &status.broker));
    let page = &mut exposition;
    page.single("kerolox_ready", "1 if clients should be sent here.", u8::from(is_ready));
    broker(page, status);
    traffic(page, &status.traffic);

    table(
        page,
        CORE,
        status.cores.iter().zip(0..).map(|(it, core)| (Labels::NONE.with("core", core), it)),
    );
    table(
        page,
        REPLICA,
        status.replicas.iter().map(|it| (Labels::NONE.with("broker_id", it.broker_id), it)),
    );
    let of_topic =
        |it: &TopicMetrics| Labels::NONE.with("topic", &it.topic).with("is_system", it.is_system);
    table(page, TOPIC, topics.iter().map(|it| (of_topic(it), it)));
    consumers(page, groups);
    queues_and_exchanges(page, amqp);
    exposition.finish()
}

fn table<'a, Row: 'a>(
    page: &mut Exposition,
    columns: &[Column<Row, impl std::fmt::Display>],
    rows: impl Iterator<Item = (Labels, &'a Row)>,
) {
    let rows: Vec<_> = rows.collect();
    for (name, help, value) in columns {
        page.family(name, help, rows.iter().map(|(labels, row)| (labels, value(row))));
    }
}

fn broker(page: &mut Exposition, status: &Status) {
    let role = match status.role {
        Role::AsyncMaster => "ASYNC_MASTER",
        Role::SyncMaster => "SYNC_MASTER",
        Role::Slave => "SLAVE",
    };
    let about = Labels::NONE.with("version", &status.version).with("role", role);
    page.family("kerolox_info", "Always 1.", [(&about, 1)]);
    let disk = status.disk;
    for (name, help, value) in [
        ("kerolox_problems", "Reasons why it cannot do its job.", status.problems.len() as u64),
        ("kerolox_start_time_seconds", "When it took its role.", status.started_ms / 1000),
        ("kerolox_disk_size_bytes", "Size of the store's file system.", disk.total_bytes),
        ("kerolox_disk_free_bytes", "Room on the store's file system.", disk.free_bytes),
        ("rocketmq_topic_number", "Topics.", status.topics),
        ("rocketmq_consumer_group_number", "Consumer groups.", status.groups),
        ("rocketmq_timing_messages", "Timed messages that are held.", status.pending_timers),
        (
            "rocketmq_half_messages",
            "Transactions that have not ended.",
            status.pending_transactions,
        ),
    ] {
        page.single(name, help, value);
    }
    let storage = Labels::NONE.with("storage_type", "local").with("storage_medium", "disk");
    let used = [(&storage, disk.total_bytes.saturating_sub(disk.free_bytes))];
    page.family("rocketmq_storage_size_bytes", "Space used on the store's file system.", used);
}

fn traffic(page: &mut Exposition, traffic: &Traffic) {
    for (name, help, value) in [
        ("kerolox_messages_in_total", "Messages stored, in all topics.", traffic.messages_in),
        ("kerolox_bytes_in_total", "Bytes stored, in all topics.", traffic.bytes_in),
        ("kerolox_messages_out_total", "Messages delivered, to all groups.", traffic.messages_out),
        ("kerolox_bytes_out_total", "Bytes delivered, to all groups.", traffic.bytes_out),
        ("kerolox_failed_sends_total", "Sends that the store did not take.", traffic.failed_sends),
        ("kerolox_denied_requests_total", "Refusals by access control.", traffic.denied_requests),
    ] {
        page.single(name, help, value);
    }
    // Every kind of send is counted under the code that stock producers use.
    let sends = Labels::NONE
        .with("protocol_type", "remoting")
        .with("request_code", "send_message_v2")
        .with("is_long_polling", false);
    let milliseconds = |us: u64| us as f64 / 1e3;
    page.histogram(
        ("rocketmq_rpc_latency_milliseconds", "Time taken to answer a send."),
        &sends,
        &LATENCY_BOUNDS_US.map(milliseconds),
        &traffic.send_latency,
        milliseconds(traffic.send_latency_sum_us),
    );
}

fn consumers(page: &mut Exposition, rows: &[GroupMetrics]) {
    // Apache's dashboards select by is_system, and Kerolox has no groups of its own.
    let of_group =
        |it: &GroupMetrics| Labels::NONE.with("consumer_group", &it.group).with("is_system", false);
    let of_topic = |it: &GroupMetrics| of_group(it).with("topic", &it.topic);
    table(page, GROUP, rows.iter().map(|it| (of_topic(it).with("is_retry", it.is_retry), it)));
    let with_dead_letters = rows.iter().filter(|it| it.is_retry || it.dead_letters_ever > 0);
    table(page, DEAD_LETTERS, with_dead_letters.map(|it| (of_topic(it), it)));
    let members: BTreeMap<_, _> = rows.iter().map(|it| (of_group(it), it.members)).collect();
    page.family("rocketmq_consumer_connections", "Members of the group.", &members);
}

fn queues_and_exchanges(page: &mut Exposition, amqp: &AmqpMetrics) {
    page.single("rabbitmq_queues", "AMQP queues.", amqp.queue_count);
    page.single("kerolox_exchanges", "AMQP exchanges.", amqp.exchange_count);
    let of_queue =
        |it: &QueueMetrics| Labels::NONE.with("vhost", &it.vhost).with("queue", &it.queue);
    table(page, QUEUE, amqp.queues.iter().map(|it| (of_queue(it), it)));
    let of_exchange = |it: &ExchangeMetrics| {
        Labels::NONE.with("vhost", &it.vhost).with("exchange", &it.exchange).with("type", &it.kind)
    };
    table(page, EXCHANGE, amqp.exchanges.iter().map(|it| (of_exchange(it), it)));
}
