import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * Sends and consumes, and prints all that it is told for {@code journal/mod.rs} to judge. It stops sending
 * when its input closes, and goes on consuming.
 *
 * <p>{@code Application NAME_SERVERS TIMEOUT_MS KIND...}, where a kind is one of {@link Sender#work}'s.
 */
public final class Application {
    static final String TOPIC = "application";
    private static final PrintStream JOURNAL = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private static final AtomicInteger INSTANCES = new AtomicInteger();
    private static final int POLL_MS = 250;
    private static final int PAUSE_MS = 40;
    private static volatile boolean isSending = true;

    private Application() {}

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err);
        System.setProperty("rocketmq.client.rebalance.waitInterval", "1000");
        System.setProperty("com.rocketmq.remoting.client.connect.timeout", arguments[1]);
        int timeoutMs = Integer.parseInt(arguments[1]);
        while (!hasJoined(arguments[0], timeoutMs)) {
            Thread.sleep(POLL_MS);
        }
        var threads = new ArrayList<Thread>();
        // With a sender for each name server, one stays with a master that is cut off from its peers.
        for (String nameServer : arguments[0].split(";")) {
            var sender = new Sender(nameServer, timeoutMs);
            for (String kind : List.of(arguments).subList(2, arguments.length)) {
                Callable<?> work = sender.work(kind);
                threads.add(new Thread(() -> repeat(work)));
            }
        }
        threads.forEach(Thread::start);
        System.in.readAllBytes();
        isSending = false;
        for (Thread thread : threads) {
            thread.join();
        }
        note("finished");
    }

    static void note(Object... words) {
        var line = new StringJoiner(" ");
        for (Object word : words) {
            line.add(String.valueOf(word));
        }
        JOURNAL.println(line);
    }

    static String text(MessageExt message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }

    /** Gives a client connections of its own, and has it notice changes sooner than the usual 30 s. */
    static void configure(ClientConfig client, String nameServers, int timeoutMs) {
        client.setNamesrvAddr(nameServers);
        client.setInstanceName("instance-" + INSTANCES.incrementAndGet());
        client.setMqClientApiTimeout(timeoutMs);
        client.setPollNameServerInterval(POLL_MS);
        client.setHeartbeatBrokerInterval(4 * POLL_MS);
        client.setPersistConsumerOffsetInterval(4 * POLL_MS);
    }

    /** A cold JVM can miss a short timeout. The consumer starts at the end, so this waits until it has its queues. */
    private static boolean hasJoined(String nameServers, int timeoutMs) throws Exception {
        var consumer = new DefaultMQPushConsumer("readers");
        configure(consumer, nameServers, timeoutMs);
        consumer.setConsumeThreadMin(2);
        consumer.setPullTimeDelayMillsWhenException(POLL_MS);
        consumer.subscribe(TOPIC, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            for (MessageExt message : messages) {
                note("consumed", text(message), context.getMessageQueue().getBrokerName(), message.getQueueId(),
                        message.getQueueOffset(), System.currentTimeMillis());
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        try {
            consumer.start();
        } catch (IllegalStateException | MQClientException failure) {
            consumer.shutdown();
            return false;
        }
        var queues = consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().keySet();
        int count = consumer.fetchSubscribeMessageQueues(TOPIC).size();
        while (queues.stream().filter(queue -> queue.getTopic().equals(TOPIC)).count() < count) {
            Thread.sleep(PAUSE_MS);
        }
        return true;
    }

    private static void repeat(Callable<?> work) {
        while (isSending) {
            try {
                Thread.sleep(PAUSE_MS);
                work.call();
            } catch (Exception failure) {
                // The request may or may not have taken effect, so nothing is expected of it.
                note("failed", failure.toString().replace('\n', ' '));
            }
        }
    }
}
