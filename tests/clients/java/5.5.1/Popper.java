import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.AckCallback;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.consumer.PopCallback;
import org.apache.rocketmq.client.consumer.PopResult;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.constant.ConsumeInitMode;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.header.AckMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;

/** Pops and acknowledges by single requests, which the push consumer does not let an application do. */
final class Popper {
    private static final long TIMEOUT_MS = Check.PATIENCE.toMillis();

    private final Fixture fixture;
    private final MessageQueue queue;
    private final boolean ordered;

    Popper(Fixture fixture, MessageQueue queue, boolean ordered) {
        this.fixture = fixture;
        this.queue = queue;
        this.ordered = ordered;
    }

    /** Waits for at least one message. */
    List<MessageExt> pop(int limit, Duration invisible) throws Exception {
        return pop(limit, invisible, Check.PATIENCE.dividedBy(2));
    }

    void expectNothing() throws Exception {
        Check.equal(List.of(), Bodies.texts(pop(32, Check.PATIENCE, Duration.ZERO)), "messages on offer");
    }

    void acknowledge(MessageExt message) throws Exception {
        var header = new AckMessageRequestHeader();
        header.setConsumerGroup(fixture.group);
        header.setTopic(queue.getTopic());
        header.setQueueId(message.getQueueId());
        header.setOffset(message.getQueueOffset());
        header.setExtraInfo(message.getProperty("POP_CK"));
        var reply = new CompletableFuture<AckResult>();
        api().ackMessageAsync(fixture.broker, TIMEOUT_MS, new AckCallback() {
            @Override
            public void onSuccess(AckResult result) {
                reply.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                reply.completeExceptionally(failure);
            }
        }, header);
        Check.equal(AckStatus.OK, reply.get().getStatus(), "the acknowledgement's status");
    }

    /** Each message as its text and its count of retries. */
    static List<String> attempts(List<MessageExt> messages) {
        return messages.stream().map(message -> Bodies.text(message) + " " + message.getReconsumeTimes()).toList();
    }

    private List<MessageExt> pop(int limit, Duration invisible, Duration wait) throws Exception {
        var header = new PopMessageRequestHeader();
        header.setConsumerGroup(fixture.group);
        header.setTopic(queue.getTopic());
        header.setQueueId(queue.getQueueId());
        header.setMaxMsgNums(limit);
        header.setInvisibleTime(invisible.toMillis());
        header.setPollTime(wait.toMillis());
        header.setBornTime(System.currentTimeMillis());
        header.setInitMode(ConsumeInitMode.MIN);
        header.setOrder(ordered);
        var reply = new CompletableFuture<PopResult>();
        api().popMessageAsync(queue.getBrokerName(), fixture.broker, header, TIMEOUT_MS, new PopCallback() {
            @Override
            public void onSuccess(PopResult result) {
                reply.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                reply.completeExceptionally(failure);
            }
        });
        return Objects.requireNonNullElse(reply.get().getMsgFoundList(), List.of());
    }

    private MQClientAPIImpl api() throws Exception {
        return MQClientManager.getInstance().getOrCreateMQClientInstance(fixture.admin()).getMQClientAPIImpl();
    }
}
