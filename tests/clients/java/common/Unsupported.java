import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Features that the broker lacks must fail safely: nothing delivered early, and nothing lost. */
final class Unsupported {
    private Unsupported() {}

    @Scenario
    static void delayedAndTransactionalSendsAreRefused(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        Message delayed = fixture.message("delayed");
        delayed.setDelayTimeLevel(1);
        expectRefusal("a delayed send", () -> fixture.send(delayed, queue));

        Message timed = fixture.message("timed");
        MessageAccessor.putProperty(timed, "TIMER_DELAY_SEC", "1");
        expectRefusal("a timed send", () -> fixture.send(timed, queue));

        var producer = new TransactionMQProducer(fixture.group);
        fixture.adopt(producer, producer::shutdown);
        producer.setSendMsgTimeout((int) Check.PATIENCE.toMillis());
        producer.setTransactionListener(new AlwaysCommit());
        producer.start();
        expectRefusal("a transaction", () -> producer.sendMessageInTransaction(fixture.message("half"), null));

        fixture.send(fixture.message("plain"), queue);
        Check.equal(List.of("plain"), Bodies.texts(fixture.read(queue)), "bodies");
    }

    /** The broker takes no message back, so the client has to keep it and try again itself. */
    @Scenario
    static void aFailedMessageIsConsumedAgain(Fixture fixture) throws Exception {
        var attempts = new CopyOnWriteArrayList<String>();
        var member = new Member(fixture);
        member.consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            MessageExt message = messages.get(0);
            attempts.add(Bodies.text(message) + " " + message.getReconsumeTimes());
            return attempts.size() == 1
                    ? ConsumeConcurrentlyStatus.RECONSUME_LATER
                    : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        fixture.send(fixture.message("attempt"), fixture.createTopic(1).get(0));
        member.join("*");
        Check.eventually(List.of("attempt 0", "attempt 1"), () -> attempts, "attempts");
    }

    private static void expectRefusal(String subject, Callable<?> send) throws Exception {
        Check.refused(subject, send, Code.ILLEGAL_MESSAGE, Code.UNSUPPORTED);
    }

    private static final class AlwaysCommit implements TransactionListener {
        @Override
        public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
            return LocalTransactionState.COMMIT_MESSAGE;
        }

        @Override
        public LocalTransactionState checkLocalTransaction(MessageExt message) {
            return LocalTransactionState.COMMIT_MESSAGE;
        }
    }
}
