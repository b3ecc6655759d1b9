import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.TreeMap;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;

/**
 * Writes to the topic "shared", one transaction aborted and one left open. It then prints all that it can read there.
 * Its arguments are settings.
 */
final class Bridge {
    public static void main(String[] arguments) throws Exception {
        var stage = new Stage(List.of(arguments));
        var producer = stage.producer("transactional.id=bridge", "transaction.timeout.ms=900000", "compression.type=zstd", "linger.ms=1000");
        producer.initTransactions();
        for (var ending : List.of("abort", "commit", "open")) {
            producer.beginTransaction();
            for (var number = 0; number < 50; number++) {
                var record = new ProducerRecord<>("shared", 0, 1_000L + number, "key" + number, number == 49 ? null : ending + number);
                record.headers().add("TAGS", (number % 2 == 0 ? "even" : "odd").getBytes(UTF_8));
                record.headers().add("colour", "red".getBytes(UTF_8)).add("colour", new byte[] {1}).add("DELAY", null);
                producer.send(record);
            }
            producer.flush();
            switch (ending) {
                case "commit" -> producer.commitTransaction();
                case "abort" -> producer.abortTransaction();
                default -> { }
            }
        }
        for (var record : stage.read(new TopicPartition("shared", 0), "isolation.level=read_committed")) {
            var headers = new TreeMap<String, String>();
            record.headers().forEach(it -> headers.putIfAbsent(it.key(), it.value() == null ? "null" : new String(it.value(), UTF_8)));
            System.out.println(record.offset() + " " + record.key() + " " + record.value() + " " + headers);
        }
        Runtime.getRuntime().halt(0);
    }
}
