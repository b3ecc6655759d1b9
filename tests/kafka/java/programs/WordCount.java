import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/**
 * Counts words with Kafka Streams, exactly once, until the file that its first argument names is there. It says
 * "counted" whenever more has been committed, and at the end checks every count. Its other arguments are settings.
 */
final class WordCount {
    public static void main(String[] arguments) {
        try {
            run(java.nio.file.Path.of(arguments[0]), new Stage(List.of(arguments).subList(1, arguments.length)));
            System.exit(0);
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void run(java.nio.file.Path stop, Stage stage) throws Exception {
        stage.create("lines", 2, Map.of());
        var counts = stage.create("counts", 1, Map.of());
        var builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(Serdes.String(), Serdes.String()))
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.with(Serdes.String(), Serdes.String()))
            .count()
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts", Produced.with(Serdes.String(), Serdes.String()));
        var settings = new Properties();
        settings.putAll(stage.settings("application.id=word-count", "processing.guarantee=exactly_once_v2", "state.dir=" + stop.resolveSibling("state")));
        var streams = new KafkaStreams(builder.build(), settings);
        var death = new AtomicReference<Throwable>();
        streams.setUncaughtExceptionHandler(cause -> {
            death.set(cause);
            return org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();

        var expected = new HashMap<String, Integer>();
        var seen = new HashMap<String, Integer>();
        var sends = new ArrayList<Future<RecordMetadata>>();
        var lines = new AtomicInteger();
        try (var producer = stage.producer(); var consumer = stage.consumer("isolation.level=read_committed")) {
            consumer.assign(List.of(counts));
            Stage.until("every word is counted", () -> {
                var isOver = Files.exists(stop);
                for (var sent = 0; sent < 10 && !isOver; sent++) {
                    var words = List.of("all", "w" + lines.incrementAndGet() % 7, "v" + lines.get() % 101);
                    words.forEach(word -> expected.merge(word, 1, Integer::sum));
                    sends.add(producer.send(new ProducerRecord<>("lines", "k" + lines.get(), String.join(" ", words))));
                }
                var records = consumer.poll(Stage.MOMENT);
                for (var record : records) {
                    var count = Integer.parseInt(record.value());
                    Stage.equal(count > seen.getOrDefault(record.key(), 0) && count <= expected.get(record.key()), true);
                    seen.put(record.key(), count);
                }
                if (!records.isEmpty()) {
                    System.out.println("counted " + records.iterator().next().timestamp());
                }
                if (death.get() != null) {
                    throw new AssertionError("Streams has stopped", death.get());
                }
                return isOver && seen.equals(expected);
            });
            for (var send : sends) {
                send.get();
            }
        }
    }
}
