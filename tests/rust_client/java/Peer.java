import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Prints what Java's client makes of keys and of allocation. It then sends, answers requests, and is a
 * member of a group, until it is killed. Its argument is the name server.
 */
public final class Peer {
    /** On a busy machine, a cold JVM's first request can outlast the usual 3 s. */
    private static final int TIMEOUT_MS = 30_000;

    private interface Handler {
        void handle(MessageExt message) throws Exception;
    }

    private Peer() {}

    static void main(String[] args) throws Exception {
        printKeys();
        printAllocations();

        var producer = new DefaultMQProducer("peer");
        producer.setNamesrvAddr(args[0]);
        producer.setSendMsgTimeout(TIMEOUT_MS);
        producer.setMqClientApiTimeout(TIMEOUT_MS);
        producer.start();
        for (var type : CompressionType.values()) {
            producer.setCompressType(type);
            producer.send(new Message("from-java", bytes("java ".repeat(2_000))));
        }
        consume(args[0], "to-java", "request", request -> {
            var length = bytes(Integer.toString(request.getBody().length));
            producer.send(MessageUtil.createReplyMessage(request, length));
        });
        var member = consume(args[0], "mixed", "付款", message ->
                IO.println(new String(message.getBody(), StandardCharsets.UTF_8)));
        awaitQueues(member, 4);
        IO.println("ready");
        awaitQueues(member, 2);
        IO.println("has 2 queues");
    }

    private static void awaitQueues(DefaultMQPushConsumer member, int count) throws InterruptedException {
        var queues = member.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().keySet();
        while (queues.stream().filter(queue -> queue.getTopic().equals("mixed")).count() != count) {
            Thread.sleep(50);
        }
    }

    private static DefaultMQPushConsumer consume(
            String nameServer, String topic, String tag, Handler handler) throws Exception {
        var consumer = new DefaultMQPushConsumer(topic);
        consumer.setNamesrvAddr(nameServer);
        consumer.setMqClientApiTimeout(TIMEOUT_MS);
        consumer.subscribe(topic, tag);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, _) -> {
            try {
                handler.handle(messages.getFirst());
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            } catch (Exception failure) {
                failure.printStackTrace();
                return ConsumeConcurrentlyStatus.RECONSUME_LATER;
            }
        });
        consumer.start();
        return consumer;
    }

    private static void printKeys() {
        // The second's hash code is the least integer.
        List<Object> keys = List.of("order-17", "polygenelubricants", "订单😀", "customer-123456789", 7, -7,
                Integer.MIN_VALUE, 6L, -6L, 1_700_000_000_001L, Long.MIN_VALUE + 1);
        for (var key : keys) {
            int queueId = new SelectMessageQueueByHash().select(queues(4), null, key).getQueueId();
            IO.println("key " + key.getClass().getSimpleName() + " " + key + " " + queueId);
        }
    }

    private static void printAllocations() {
        List<AllocateMessageQueueStrategy> strategies = List.of(new AllocateMessageQueueAveragely(),
                new AllocateMessageQueueAveragelyByCircle(), new AllocateMessageQueueConsistentHash());
        for (var strategy : strategies) {
            for (int queues : new int[] {1, 2, 3, 4, 7, 8, 16, 33}) {
                for (int count = 1; count <= 7; count++) {
                    var members = IntStream.range(0, count).mapToObj(member -> "m" + member).toList();
                    for (var own : members) {
                        var line = new StringBuilder(strategy.getName() + " " + queues + " " + count + " " + own);
                        strategy.allocate("g", own, queues(queues), members)
                                .forEach(queue -> line.append(' ').append(queue.getQueueId()));
                        IO.println(line);
                    }
                }
            }
        }
    }

    private static List<MessageQueue> queues(int count) {
        return IntStream.range(0, count).mapToObj(id -> new MessageQueue("t", "b", id)).toList();
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
