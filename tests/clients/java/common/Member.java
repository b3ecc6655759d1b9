import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** A push consumer in the fixture's group that records its queues and what it is given. */
final class Member {
    /** The client may change a message's count of retries later, so it is noted on arrival. */
    record Delivery(MessageExt message, int retries, long wallMs) {
        String text() {
            return Bodies.text(message);
        }
    }

    /** Open to further settings until {@link #join}. */
    final DefaultMQPushConsumer consumer;
    private final String topic;
    private final Queue<Delivery> received = new ConcurrentLinkedQueue<>();
    private volatile List<MessageQueue> queues = List.of();
    private Predicate<MessageExt> fails = message -> false;
    private boolean claimsEveryQueue;

    Member(Fixture fixture) {
        this(fixture, new DefaultMQPushConsumer(fixture.group));
    }

    Member(Fixture fixture, DefaultMQPushConsumer consumer) {
        this.consumer = consumer;
        topic = fixture.topic;
        fixture.adopt(consumer, consumer::shutdown);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(1);
        // Lets the last message's offset be recorded before a shutdown commits it.
        consumer.setAwaitTerminationMillisWhenShutdown(Check.PATIENCE.toMillis());
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> consume(messages)
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        consumer.setAllocateMessageQueueStrategy(new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(String group, String id, List<MessageQueue> all, List<String> ids) {
                List<MessageQueue> share = claimsEveryQueue ? all : super.allocate(group, id, all, ids);
                if (all.get(0).getTopic().equals(topic)) {
                    queues = List.copyOf(share);
                }
                return share;
            }
        });
    }

    Member failing(Predicate<MessageExt> fails) {
        this.fails = fails;
        return this;
    }

    /** Consumes in order, and asks for every queue, so that only the broker's locks keep members apart. */
    Member ordered() {
        claimsEveryQueue = true;
        consumer.setSuspendCurrentQueueTimeMillis(50);
        consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> consume(messages)
                ? ConsumeOrderlyStatus.SUCCESS
                : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        return this;
    }

    Member join(String tags) throws Exception {
        return join(MessageSelector.byTag(tags));
    }

    Member join(MessageSelector selector) throws Exception {
        consumer.subscribe(topic, selector);
        consumer.start();
        return this;
    }

    void leave() {
        consumer.shutdown();
    }

    List<MessageQueue> queues() {
        return queues;
    }

    List<Delivery> deliveries() {
        return List.copyOf(received);
    }

    /** In the order of arrival. */
    List<String> texts() {
        return received.stream().map(Delivery::text).toList();
    }

    /** Waits for these deliveries in this order, each given as its text and its count of retries. */
    void expectAttempts(String... attempts) throws Exception {
        Check.eventually(
                List.of(attempts),
                () -> received.stream().map(delivery -> delivery.text() + " " + delivery.retries()).toList(),
                "attempts");
    }

    /** Waits for these messages, each once, and no others. */
    void expectExactly(List<String> texts) throws Exception {
        Check.eventually(Bodies.sorted(texts), () -> Bodies.sorted(texts()), "messages received");
    }

    /** Waits for these messages. A rebalance may repeat others. */
    void expectAtLeast(List<String> texts) throws Exception {
        Check.eventually(
                List.of(), () -> texts.stream().filter(Predicate.not(texts()::contains)).toList(), "messages missing");
    }

    private boolean consume(List<MessageExt> messages) {
        for (MessageExt message : messages) {
            received.add(new Delivery(message, message.getReconsumeTimes(), System.currentTimeMillis()));
        }
        return messages.stream().noneMatch(fails);
    }
}
