import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Clients on their default settings, but for those given as {@code name=value}. */
record Stage(List<String> common) {
    static final Duration PATIENCE = Duration.ofSeconds(150);
    static final Duration MOMENT = Duration.ofMillis(50);

    Map<String, Object> settings(String... own) {
        var all = new HashMap<String, Object>();
        for (var list : List.of(common, List.of(own))) {
            list.stream().map(it -> it.split("=", 2)).forEach(it -> all.put(it[0], it[1]));
        }
        return all;
    }

    Admin admin(String... own) {
        return Admin.create(settings(own));
    }

    KafkaProducer<String, String> producer(String... own) {
        return new KafkaProducer<>(settings(own), new StringSerializer(), new StringSerializer());
    }

    KafkaConsumer<String, String> consumer(String... own) {
        var settings = settings(own);
        settings.putIfAbsent("auto.offset.reset", "earliest");
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    /** Returns its first partition. */
    TopicPartition create(String topic, int partitions, Map<String, String> own) throws Exception {
        try (var admin = admin()) {
            admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1).configs(own))).all().get();
        }
        return new TopicPartition(topic, 0);
    }

    /** All that the partition has now. */
    List<ConsumerRecord<String, String>> read(TopicPartition partition, String... own) throws Exception {
        try (var consumer = consumer(own)) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            var all = new ArrayList<ConsumerRecord<String, String>>();
            until(partition + " has been read", () -> {
                consumer.poll(MOMENT).forEach(all::add);
                return consumer.position(partition) >= end;
            });
            return all;
        }
    }

    List<String> values(TopicPartition partition, String... own) throws Exception {
        return read(partition, own).stream().map(ConsumerRecord::value).toList();
    }

    static void until(String what, Callable<Boolean> holds) throws Exception {
        var deadline = Instant.now().plus(PATIENCE);
        while (!holds.call()) {
            if (Instant.now().isAfter(deadline)) {
                throw new AssertionError("it never came to be that " + what);
            }
            Thread.sleep(MOMENT);
        }
    }

    static void equal(Object actual, Object expected) {
        if (!Objects.equals(actual, expected)) {
            throw new AssertionError("expected " + expected + ", and got " + actual);
        }
    }

    interface Attempt {
        void run() throws Exception;
    }

    /** {@code kind} is the simple name of the exception's class. */
    static void refused(String kind, Attempt attempt) {
        try {
            attempt.run();
        } catch (Exception thrown) {
            var cause = thrown instanceof ExecutionException ? thrown.getCause() : thrown;
            if (cause.getClass().getSimpleName().equals(kind)) {
                return;
            }
            throw new AssertionError("expected " + kind, thrown);
        }
        throw new AssertionError("expected " + kind);
    }
}
