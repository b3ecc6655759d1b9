import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.TimestampType;

/** What applications and operators do with the Java client. Its arguments are settings. */
final class Tour {
    private static final String COMMITTED = "isolation.level=read_committed";
    /** So that a member hears of a rebalance without the default three seconds' wait. */
    private static final String PROMPT = "heartbeat.interval.ms=200";
    private static Stage stage;

    public static void main(String[] arguments) throws Exception {
        stage = new Stage(List.of(arguments));
        var scenarios = new ArrayList<Stage.Attempt>(List.of(
            Tour::records, Tour::times, Tour::offsets, Tour::instances, Tour::transactions, Tour::zombies,
            Tour::compaction, Tour::retention, Tour::settings));
        for (var assignor : List.of("Range", "RoundRobin", "Sticky", "CooperativeSticky")) {
            scenarios.add(() -> rebalances(assignor));
        }
        scenarios.addAll(new NewGroups(stage).scenarios());
        var threads = Executors.newCachedThreadPool();
        var running = new ArrayList<Future<Object>>();
        scenarios.forEach(it -> running.add(threads.submit(() -> {
            it.run();
            return null;
        })));
        var failures = 0;
        for (var one : running) {
            try {
                one.get();
            } catch (ExecutionException failure) {
                failure.getCause().printStackTrace();
                failures++;
            }
        }
        System.exit(failures);
    }

    static void records() throws Exception {
        var partition = stage.create("java.records", 1, Map.of());
        List<Header> headers = List.of(new RecordHeader("h", null), new RecordHeader("h", "é".getBytes(UTF_8)));
        var expected = new ArrayList<String>();
        for (var codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            for (var acks : List.of("0", "1", "all")) {
                try (var producer = stage.producer("compression.type=" + codec, "acks=" + acks)) {
                    for (var value : Arrays.asList(codec + acks, null, "", codec.repeat(50_000))) {
                        producer.send(new ProducerRecord<>(partition.topic(), null, value == null ? null : acks, value, headers));
                        expected.add(value);
                    }
                }
                // With acks=0, closing does not wait for the broker.
                try (var consumer = stage.consumer()) {
                    Stage.until("they are stored", () -> consumer.endOffsets(List.of(partition)).get(partition) == expected.size());
                }
            }
        }
        var read = stage.read(partition);
        Stage.equal(read.stream().map(it -> it.value()).toList().equals(expected), true);
        Stage.equal(Arrays.asList(read.get(0).key(), read.get(1).key()), Arrays.asList("0", null));
        read.forEach(it -> Stage.equal(List.of(it.headers().toArray()), headers));
    }

    static void times() throws Exception {
        var partition = stage.create("java-times", 1, Map.of());
        var dated = stage.create("java-dated", 1, Map.of("message.timestamp.type", "LogAppendTime"));
        try (var producer = stage.producer(); var consumer = stage.consumer()) {
            for (long time : List.of(100, 300, 200, 500, 400)) {
                producer.send(new ProducerRecord<>(partition.topic(), 0, time, "k", "v"));
            }
            var stored = producer.send(new ProducerRecord<>(dated.topic(), 0, 1L, "k", "v")).get().timestamp();
            producer.flush();
            var found = List.of(0L, 101L, 301L, 501L).stream()
                .map(time -> consumer.offsetsForTimes(Map.of(partition, time)).get(partition))
                .map(it -> it == null ? "none" : it.offset() + "@" + it.timestamp());
            Stage.equal(found.toList(), List.of("0@100", "1@300", "3@500", "none"));
            var record = stage.read(dated).getFirst();
            Stage.equal(List.of(record.timestampType(), record.timestamp(), stored > 1), List.of(TimestampType.LOG_APPEND_TIME, stored, true));
        }
    }

    static void settle(List<KafkaConsumer<String, String>> members, Integer... shares) throws Exception {
        Stage.until("the shares are " + List.of(shares), () -> {
            members.forEach(it -> it.poll(Stage.MOMENT));
            var distinct = members.stream().flatMap(it -> it.assignment().stream()).distinct().count();
            return members.stream().map(it -> it.assignment().size()).toList().equals(List.of(shares))
                && distinct == Arrays.stream(shares).mapToInt(it -> it).sum();
        });
    }

    static void rebalances(String assignor) throws Exception {
        String topic = stage.create("java-" + assignor, 4, Map.of()).topic();
        // By default a leader looks for new partitions every five minutes.
        String[] own = {"group.id=" + topic, PROMPT, "metadata.max.age.ms=1000", "partition.assignment.strategy=org.apache.kafka.clients.consumer." + assignor + "Assignor"};
        try (var first = stage.consumer(own); var admin = stage.admin()) {
            first.subscribe(List.of(topic));
            settle(List.of(first), 4);
            try (var second = stage.consumer(own)) {
                second.subscribe(List.of(topic));
                settle(List.of(first, second), 2, 2);
                admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(6))).all().get();
                settle(List.of(first, second), 3, 3);
                second.subscribe(List.of(stage.create(topic + "-other", 1, Map.of()).topic()));
                settle(List.of(first, second), 6, 1);
                second.subscribe(List.of(topic));
                settle(List.of(first, second), 3, 3);
            }
            settle(List.of(first), 6);
        }
    }

    static void offsets() throws Exception {
        var partition = stage.create("java-offsets", 1, Map.of());
        var group = "a group.with spaces";
        try (var producer = stage.producer(); var admin = stage.admin()) {
            IntStream.range(0, 3).forEach(it -> producer.send(new ProducerRecord<>(partition.topic(), "m" + it)));
            producer.flush();
            var marked = Map.of(partition, new OffsetAndMetadata(2, "remembered"));
            try (var member = stage.consumer("group.id=" + group, "enable.auto.commit=false")) {
                member.subscribe(List.of(partition.topic()));
                settle(List.of(member), 1);
                member.commitSync(marked);
                Stage.refused("UnknownMemberIdException", () -> admin.alterConsumerGroupOffsets(group, marked).all().get());
                Stage.refused("GroupNotEmptyException", () -> admin.deleteConsumerGroups(List.of(group)).all().get());
            }
            Stage.equal(admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get(), marked);
            Stage.equal(stage.values(partition, "group.id=" + group), List.of("m2"));
            admin.deleteConsumerGroupOffsets(group, Set.of(partition)).all().get();
            Stage.equal(admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get(), Map.of());
            admin.deleteConsumerGroups(List.of(group)).all().get();
            Stage.equal(admin.listGroups().all().get().stream().anyMatch(it -> it.groupId().equals(group)), false);
        }
    }

    static void instances() throws Exception {
        var topic = stage.create("java-instances", 2, Map.of()).topic();
        String[] own = {"group.id=" + topic, "group.instance.id=one", PROMPT};
        try (var old = stage.consumer(own); var successor = stage.consumer(own)) {
            old.subscribe(List.of(topic));
            settle(List.of(old), 2);
            var generation = old.groupMetadata().generationId();
            successor.subscribe(List.of(topic));
            settle(List.of(successor), 2);
            Stage.equal(successor.groupMetadata().generationId(), generation);
            Stage.refused("FencedInstanceIdException", () -> settle(List.of(old), 0));
        }
    }

    static void transactions() throws Exception {
        var partition = stage.create("java-transactions", 2, Map.of());
        var other = new TopicPartition(partition.topic(), 1);
        try (var producer = stage.producer("transactional.id=java"); var plain = stage.producer();
             var member = stage.consumer("group.id=java-transactions", "enable.auto.commit=false")) {
            producer.initTransactions();
            for (var ending : List.of("commit", "abort", "commit", "abort", "open")) {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(partition.topic(), 1, null, ending));
                var offset = producer.send(new ProducerRecord<>(partition.topic(), 0, null, ending)).get().offset();
                producer.sendOffsetsToTransaction(Map.of(other, new OffsetAndMetadata(offset)), member.groupMetadata());
                switch (ending) {
                    case "commit" -> producer.commitTransaction();
                    case "abort" -> producer.abortTransaction();
                    default -> plain.send(new ProducerRecord<>(partition.topic(), 0, null, "plain")).get();
                }
            }
            Stage.equal(stage.values(partition, COMMITTED), List.of("commit", "commit"));
            Stage.equal(stage.values(partition), List.of("commit", "abort", "commit", "abort", "open", "plain"));
            Stage.refused("TimeoutException", () -> member.committed(Set.of(other), java.time.Duration.ofMillis(500)));
            try (var successor = stage.producer("transactional.id=java")) {
                successor.initTransactions();
            }
            Stage.refused("ProducerFencedException", producer::commitTransaction);
            Stage.equal(stage.values(partition, COMMITTED), List.of("commit", "commit", "plain"));
            Stage.equal(stage.values(other, COMMITTED), List.of("commit", "commit"));
            Stage.equal(member.committed(Set.of(other)).get(other).offset(), 4L);
        }
    }

    /** A member that has been replaced cannot commit its offsets through a transaction. */
    static void zombies() throws Exception {
        var partition = stage.create("java-zombies", 2, Map.of());
        try (var producer = stage.producer("transactional.id=zombie"); var first = stage.consumer("group.id=zombies", PROMPT);
             var second = stage.consumer("group.id=zombies", PROMPT)) {
            first.subscribe(List.of(partition.topic()));
            settle(List.of(first), 2);
            var stale = first.groupMetadata();
            second.subscribe(List.of(partition.topic()));
            settle(List.of(first, second), 1, 1);
            producer.initTransactions();
            producer.beginTransaction();
            Stage.refused("CommitFailedException", () -> producer.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(1)), stale));
        }
    }

    static void compaction() throws Exception {
        var eager = Map.of("cleanup.policy", "compact", "segment.ms", "100", "delete.retention.ms", "100", "min.cleanable.dirty.ratio", "0");
        var partition = stage.create("java-compaction", 1, eager);
        try (var producer = stage.producer("compression.type=lz4", "linger.ms=1000")) {
            for (var round = 0; round < 3; round++) {
                for (var key : List.of("a", "b", "deleted", "only" + round)) {
                    producer.send(new ProducerRecord<>(partition.topic(), key, key + round));
                }
                producer.flush();
            }
            producer.send(new ProducerRecord<>(partition.topic(), "deleted", null));
            producer.flush();
            Stage.refused("InvalidRecordException", () -> producer.send(new ProducerRecord<>(partition.topic(), "no key")).get());
        }
        var kept = List.of("3 only00", "7 only11", "8 a2", "9 b2", "11 only22");
        Stage.until("it is compacted", () -> stage.read(partition).stream().map(it -> it.offset() + " " + it.value()).toList().equals(kept));
    }

    static void retention() throws Exception {
        var trimmed = stage.create("java-trimmed", 1, Map.of());
        var brief = stage.create("java-brief", 1, Map.of("retention.ms", "1000"));
        try (var producer = stage.producer(); var admin = stage.admin(); var consumer = stage.consumer()) {
            for (var topic : List.of(trimmed.topic(), brief.topic())) {
                IntStream.range(0, 3).forEach(it -> producer.send(new ProducerRecord<>(topic, "m" + it)));
            }
            producer.flush();
            admin.deleteRecords(Map.of(trimmed, RecordsToDelete.beforeOffset(2))).all().get();
            Stage.equal(stage.values(trimmed), List.of("m2"));
            Stage.until("they have expired", () -> consumer.beginningOffsets(List.of(brief)).get(brief) == 3);
        }
    }

    static void settings() throws Exception {
        var topic = stage.create("java-settings", 1, Map.of("retention.bytes", "1000000")).topic();
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        try (var admin = stage.admin(); var producer = stage.producer()) {
            admin.incrementalAlterConfigs(Map.of(resource, List.of(
                new AlterConfigOp(new ConfigEntry("max.message.bytes", "1000"), AlterConfigOp.OpType.SET),
                new AlterConfigOp(new ConfigEntry("cleanup.policy", "compact"), AlterConfigOp.OpType.APPEND)))).all().get();
            var shown = admin.describeConfigs(List.of(resource)).all().get().get(resource);
            Stage.equal(List.of(shown.get("cleanup.policy").value(), shown.get("retention.bytes").value()), List.of("delete,compact", "1000000"));
            Stage.refused("RecordTooLargeException", () -> producer.send(new ProducerRecord<>(topic, "k", "x".repeat(1_000))).get());
            for (var broken : List.of("min.insync.replicas", "max.compaction.lag.ms", "compression.type", "no.such.setting")) {
                Stage.refused("InvalidConfigurationException", () -> stage.create("refused", 1, Map.of(broken, "2")));
            }
            Stage.refused("InvalidReplicationFactorException", () -> admin.createTopics(List.of(new NewTopic("refused", 1, (short) 3))).all().get());
            Stage.refused("TopicExistsException", () -> stage.create(topic, 1, Map.of()));
            admin.deleteTopics(List.of(topic)).all().get();
            Stage.equal(admin.listTopics().names().get().contains("refused"), false);
        }
    }
}
