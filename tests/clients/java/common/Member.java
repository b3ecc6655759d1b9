import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** A push consumer in the fixture's group that records its queues and what it is given. */
final class Member {
    /** Open to further settings until {@link #join}. */
    final DefaultMQPushConsumer consumer;
    private final String topic;
    private final Queue<String> received = new ConcurrentLinkedQueue<>();
    private volatile List<MessageQueue> queues = List.of();

    Member(Fixture fixture) {
        topic = fixture.topic;
        consumer = new DefaultMQPushConsumer(fixture.group);
        fixture.adopt(consumer, consumer::shutdown);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(1);
        // Lets the last message's offset be recorded before a shutdown commits it.
        consumer.setAwaitTerminationMillisWhenShutdown(Check.PATIENCE.toMillis());
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            received.addAll(Bodies.texts(messages));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.setAllocateMessageQueueStrategy(new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(String group, String id, List<MessageQueue> all, List<String> ids) {
                List<MessageQueue> share = super.allocate(group, id, all, ids);
                if (all.get(0).getTopic().equals(topic)) {
                    queues = List.copyOf(share);
                }
                return share;
            }
        });
    }

    Member join(String tags) throws Exception {
        consumer.subscribe(topic, tags);
        consumer.start();
        return this;
    }

    void leave() {
        consumer.shutdown();
    }

    List<MessageQueue> queues() {
        return queues;
    }

    /** Waits for these messages, each once, and no others. */
    void expectExactly(List<String> texts) throws Exception {
        Check.eventually(Bodies.sorted(texts), () -> Bodies.sorted(List.copyOf(received)), "messages received");
    }

    /** Waits for these messages. A rebalance may repeat others. */
    void expectAtLeast(List<String> texts) throws Exception {
        Check.eventually(
                List.of(), () -> texts.stream().filter(text -> !received.contains(text)).toList(), "messages missing");
    }
}
