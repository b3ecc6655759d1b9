import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.rocketmq.common.message.Message;

/** Message bodies that a scenario can recognise. */
final class Bodies {
    private Bodies() {}

    /** {@code prefix-0}, {@code prefix-1} and so on. */
    static List<String> numbered(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(number -> prefix + "-" + number).toList();
    }

    static List<String> texts(List<? extends Message> messages) {
        return messages.stream().map(Bodies::text).toList();
    }

    static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }

    static List<String> sorted(List<String> texts) {
        return texts.stream().sorted().toList();
    }

    /** Bytes that do not compress, and are the same for the same seed. */
    static byte[] noise(long seed, int length) {
        byte[] bytes = new byte[length];
        new Random(seed).nextBytes(bytes);
        return bytes;
    }
}
