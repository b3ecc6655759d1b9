import java.nio.charset.StandardCharsets;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** A producer and an administrator that know one name server. Every message has a text of its own. */
final class Sender {
    /** Long enough that many are waiting whenever a master fails. */
    private static final int LONGEST_DELAY_MS = 4_000;
    private static final int TOPIC_PAUSE_MS = 250;
    private static final AtomicLong NAMES = new AtomicLong();
    private static final Outcomes OUTCOMES = new Outcomes();

    private final TransactionMQProducer producer = new TransactionMQProducer("writers");
    private final DefaultMQAdminExt admin;

    Sender(String nameServer, int timeoutMs) throws MQClientException {
        Application.configure(producer, nameServer, timeoutMs);
        producer.setSendMsgTimeout(timeoutMs);
        // Without retries, a message that is stored twice is the broker's doing.
        producer.setRetryTimesWhenSendFailed(0);
        producer.setTransactionListener(OUTCOMES);
        producer.start();
        admin = new DefaultMQAdminExt(timeoutMs);
        admin.setNamesrvAddr(nameServer);
        admin.setInstanceName(producer.getInstanceName());
        admin.start();
    }

    Callable<?> work(String kind) {
        return switch (kind) {
            case "plain" -> this::sendPlain;
            case "delayed" -> this::sendDelayed;
            case "transactional" -> this::sendInTransaction;
            case "topics" -> this::createTopic;
            default -> throw new IllegalArgumentException("no kind of work is called " + kind);
        };
    }

    private Void sendPlain() throws Exception {
        String text = newName("plain");
        SendResult result = acknowledged(producer.send(message(text)));
        var queue = result.getMessageQueue();
        Application.note("stored", text, queue.getBrokerName(), queue.getQueueId(), result.getQueueOffset());
        return null;
    }

    private Void sendDelayed() throws Exception {
        String text = newName("delayed");
        Message message = message(text);
        long dueMs = System.currentTimeMillis() + ThreadLocalRandom.current().nextInt(LONGEST_DELAY_MS);
        message.setDeliverTimeMs(dueMs);
        acknowledged(producer.send(message));
        Application.note("delayed", text, dueMs);
        return null;
    }

    private Void sendInTransaction() throws Exception {
        String text = newName("transactional");
        try {
            acknowledged(producer.sendMessageInTransaction(message(text), text));
        } finally {
            OUTCOMES.rollBackUnlessDecided(text);
        }
        return null;
    }

    private Void createTopic() throws Exception {
        Thread.sleep(TOPIC_PAUSE_MS);
        String name = newName("topic");
        var broker = admin.examineTopicRouteInfo(Application.TOPIC).getBrokerDatas().get(0);
        admin.createAndUpdateTopicConfig(broker.selectBrokerAddr(), new TopicConfig(name, 1, 1));
        Application.note("created", name);
        return null;
    }

    private static SendResult acknowledged(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("the send's status is " + result.getSendStatus());
        }
        return result;
    }

    private static Message message(String text) {
        return new Message(Application.TOPIC, text.getBytes(StandardCharsets.UTF_8));
    }

    private static String newName(String kind) {
        return kind + "-" + NAMES.incrementAndGet();
    }
}
