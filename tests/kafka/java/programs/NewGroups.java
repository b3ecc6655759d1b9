import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListShareGroupOffsetsSpec;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The part of the tour for groups that the broker assigns: {@code group.protocol=consumer}, and share groups. */
record NewGroups(Stage stage) {
    List<Stage.Attempt> scenarios() {
        return List.of(() -> rebalances("uniform"), () -> rebalances("range"), this::patterns, this::verdicts, this::takeovers);
    }

    void rebalances(String assignor) throws Exception {
        var partition = stage.create("new-" + assignor, 4, Map.of());
        var topic = partition.topic();
        String[] own = {"group.id=" + topic, "group.protocol=consumer", "group.remote.assignor=" + assignor, "enable.auto.commit=false"};
        try (var first = stage.consumer(own); var admin = stage.admin(); var classic = stage.consumer(own[0])) {
            first.subscribe(List.of(topic));
            Tour.settle(List.of(first), 4);
            first.commitSync(Map.of(partition, new OffsetAndMetadata(0, "new")));
            Stage.equal(first.committed(Set.of(partition)).get(partition).metadata(), "new");
            var described = admin.describeConsumerGroups(List.of(topic)).all().get().get(topic);
            Stage.equal(described.partitionAssignor(), assignor);
            Stage.equal(List.copyOf(described.members()).getFirst().assignment().topicPartitions(), first.assignment());
            classic.subscribe(List.of(topic));
            Stage.refused("InconsistentGroupProtocolException", () -> Tour.settle(List.of(classic), 1));
            try (var second = stage.consumer(own)) {
                second.subscribe(List.of(topic));
                Tour.settle(List.of(first, second), 2, 2);
                admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(6))).all().get();
                Tour.settle(List.of(first, second), 3, 3);
            }
            Tour.settle(List.of(first), 6);
        }
    }

    void patterns() throws Exception {
        try (var member = stage.consumer("group.id=new-patterns", "group.protocol=consumer")) {
            stage.create("pattern-a", 1, Map.of());
            stage.create("pattern-and-more", 4, Map.of());
            member.subscribe(new SubscriptionPattern("pattern-."));
            Tour.settle(List.of(member), 1);
            stage.create("pattern-b", 2, Map.of());
            Tour.settle(List.of(member), 3);
            member.subscribe(new SubscriptionPattern("("));
            Stage.refused("InvalidRegularExpression", () -> Tour.settle(List.of(member), 99));
        }
    }

    void verdicts() throws Exception {
        var partition = fill("shared-verdicts", Map.of("share.delivery.count.limit", "2"));
        var seen = new ArrayList<String>();
        try (var member = sharer(partition); var admin = stage.admin()) {
            Stage.until("every record is finished with", () -> {
                for (var record : member.poll(Stage.MOMENT)) {
                    int delivery = record.deliveryCount().orElseThrow();
                    seen.add(record.value() + "#" + delivery);
                    member.acknowledge(record, switch (record.value()) {
                        case "1" -> AcknowledgeType.REJECT;
                        case "2" -> AcknowledgeType.RELEASE;
                        case "3" -> delivery == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
                        default -> AcknowledgeType.ACCEPT;
                    });
                }
                member.commitSync().values().forEach(failure -> Stage.equal(failure, Optional.empty()));
                var offsets = admin.listShareGroupOffsets(Map.of(partition.topic(), new ListShareGroupOffsetsSpec()));
                var reached = offsets.partitionsToOffsetInfo(partition.topic()).get().get(partition);
                return reached != null && reached.startOffset() == 5;
            });
        }
        Stage.equal(seen.stream().sorted().toList(), List.of("0#1", "1#1", "2#1", "2#2", "3#1", "3#2", "4#1"));
    }

    /** With locks of an hour, so that only leaving can free them. */
    void takeovers() throws Exception {
        var partition = fill("shared-takeovers", Map.of("share.record.lock.duration.ms", "3600000"));
        for (var delivery : List.of((short) 1, (short) 2)) {
            try (var member = sharer(partition)) {
                var counts = new ArrayList<Short>();
                Stage.until("records come", () -> {
                    member.poll(Stage.MOMENT).forEach(it -> counts.add(it.deliveryCount().orElseThrow()));
                    return !counts.isEmpty();
                });
                Stage.equal(counts.getFirst(), delivery);
            }
        }
    }

    /** A topic of five records, and a group of its name that starts from the first. */
    private TopicPartition fill(String name, Map<String, String> own) throws Exception {
        var partition = stage.create(name, 1, Map.of());
        try (var producer = stage.producer("compression.type=lz4"); var admin = stage.admin()) {
            IntStream.range(0, 5).forEach(it -> producer.send(new ProducerRecord<>(name, "" + it)));
            var entries = new ArrayList<>(List.of(new ConfigEntry("share.auto.offset.reset", "earliest")));
            own.forEach((key, value) -> entries.add(new ConfigEntry(key, value)));
            var changes = entries.stream().map(it -> new AlterConfigOp(it, AlterConfigOp.OpType.SET)).toList();
            admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, name), changes)).all().get();
        }
        return partition;
    }

    private KafkaShareConsumer<String, String> sharer(TopicPartition partition) {
        var settings = stage.settings("group.id=" + partition.topic(), "share.acknowledgement.mode=explicit");
        var member = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        member.subscribe(List.of(partition.topic()));
        return member;
    }
}
