import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Sends asynchronously with Apache's own client, and says when each measured run starts and ends.
 *
 * <p>Arguments: name server, topic, body bytes, sends in flight, runs, warm-up ms, run ms.
 */
public final class Producer implements SendCallback {
    private static final int TIMEOUT_MS = 30_000;
    private static final int ROUTE_POLL_MS = 100;

    private final DefaultMQProducer client;
    private final String topic;
    private final int bodyBytes;
    private final int inFlight;
    private final Semaphore window;
    private final AtomicLong acknowledged = new AtomicLong();
    private final AtomicLong failed = new AtomicLong();

    private Producer(DefaultMQProducer client, String topic, int bodyBytes, int inFlight) {
        this.client = client;
        this.topic = topic;
        this.bodyBytes = bodyBytes;
        this.inFlight = inFlight;
        this.window = new Semaphore(inFlight);
    }

    public static void main(String[] args) throws Exception {
        DefaultMQProducer client = new DefaultMQProducer("bench");
        client.setNamesrvAddr(args[0]);
        client.setSendMsgTimeout(TIMEOUT_MS);
        client.setRetryTimesWhenSendAsyncFailed(0);
        client.start();
        try {
            Producer producer =
                    new Producer(client, args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]));
            producer.awaitRoute();
            producer.sendFor(Long.parseLong(args[5]));
            for (int run = 0; run < Integer.parseInt(args[4]); run++) {
                System.out.println("run starts");
                System.out.println("run ends " + producer.sendFor(Long.parseLong(args[6])));
            }
        } finally {
            client.shutdown();
        }
    }

    /** Apache confirms a new topic before its name server has heard of it. */
    private void awaitRoute() throws MQClientException, InterruptedException {
        for (int waitedMs = 0; ; waitedMs += ROUTE_POLL_MS) {
            try {
                client.fetchPublishMessageQueues(topic);
                return;
            } catch (MQClientException noRoute) {
                if (waitedMs >= TIMEOUT_MS) {
                    throw noRoute;
                }
                Thread.sleep(ROUTE_POLL_MS);
            }
        }
    }

    /** Returns the counts, once every send has had its answer. */
    private String sendFor(long ms) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(ms);
        while (System.nanoTime() - deadline < 0) {
            byte[] body = new byte[bodyBytes];
            ThreadLocalRandom.current().nextBytes(body);
            window.acquire();
            client.send(new Message(topic, "load", body), this);
        }
        window.acquire(inFlight);
        window.release(inFlight);
        return "acknowledged=" + acknowledged.getAndSet(0) + " failed=" + failed.getAndSet(0);
    }

    @Override
    public void onSuccess(SendResult result) {
        (result.getSendStatus() == SendStatus.SEND_OK ? acknowledged : failed).incrementAndGet();
        window.release();
    }

    @Override
    public void onException(Throwable error) {
        if (failed.getAndIncrement() == 0) {
            error.printStackTrace();
        }
        window.release();
    }
}
