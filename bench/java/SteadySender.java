import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.exception.RemotingException;

/**
 * Sends one message at a time on the client's defaults. It says when it is steady, so that it can be
 * disturbed, and then how long it went without a success.
 *
 * <p>Arguments: name servers, topic.
 */
public final class SteadySender {
    private static final long PAUSE_MS = 10;
    /** From the client's start, which is also its first poll for routes. */
    private static final long WARM_UP_MS = 5_000;

    private static final long CALM_MS = 5_000;
    private static final long HICCUP_MS = 500;

    private SteadySender() {}

    public static void main(String[] args) throws Exception {
        DefaultMQProducer client = new DefaultMQProducer("bench");
        client.setNamesrvAddr(args[0]);
        client.start();
        try {
            long warmMs = nowMs() + WARM_UP_MS;
            while (!send(client, args[1]) || nowMs() < warmMs) {
                Thread.sleep(PAUSE_MS);
            }
            System.out.println("steady");
            System.out.println("steady again " + sendUntilCalm(client, args[1]));
        } finally {
            client.shutdown();
        }
    }

    private static String sendUntilCalm(DefaultMQProducer client, String topic)
            throws InterruptedException {
        long succeededMs = nowMs();
        long troubledMs = succeededMs;
        long longestMs = 0;
        long failed = 0;
        while (succeededMs < troubledMs + CALM_MS) {
            if (send(client, topic)) {
                long waitedMs = nowMs() - succeededMs;
                succeededMs += waitedMs;
                longestMs = Math.max(longestMs, waitedMs);
                troubledMs = waitedMs >= HICCUP_MS ? succeededMs : troubledMs;
            } else {
                failed++;
            }
            Thread.sleep(PAUSE_MS);
        }
        return "longestMs=" + longestMs + " failed=" + failed;
    }

    private static boolean send(DefaultMQProducer client, String topic) throws InterruptedException {
        try {
            return client.send(new Message(topic, new byte[1024])).getSendStatus() == SendStatus.SEND_OK;
        } catch (MQClientException | RemotingException | MQBrokerException failure) {
            return false;
        }
    }

    private static long nowMs() {
        return System.nanoTime() / 1_000_000;
    }
}
