import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A transactional producer in the fixture's group that follows a script and counts the broker's checks. */
final class Transactor implements TransactionListener {
    private final Fixture fixture;
    private final TransactionMQProducer producer;
    private final Map<String, List<LocalTransactionState>> answers = new ConcurrentHashMap<>();
    private final Map<String, Integer> checks = new ConcurrentHashMap<>();

    Transactor(Fixture fixture) throws Exception {
        this.fixture = fixture;
        producer = new TransactionMQProducer(fixture.group);
        fixture.adopt(producer, producer::shutdown);
        producer.setSendMsgTimeout((int) Check.PATIENCE.toMillis());
        producer.setRetryTimesWhenSendFailed(0);
        producer.setTransactionListener(this);
        producer.start();
    }

    /** Sets the answers to the checks of a message. The last is repeated, and without any it is "unknown". */
    Transactor answering(String text, LocalTransactionState... inTurn) {
        answers.put(text, List.of(inTurn));
        return this;
    }

    void send(String text, LocalTransactionState outcome) throws Exception {
        send(text, () -> outcome);
    }

    void send(String text, Callable<LocalTransactionState> localTransaction) throws Exception {
        var outcome = new FutureTask<>(localTransaction);
        SendResult result = producer.sendMessageInTransaction(fixture.message(text), outcome);
        Check.equal(SendStatus.SEND_OK, result.getSendStatus(), "the send's status");
        // The client swallows what a local transaction throws.
        outcome.get();
    }

    /** Sends a message that only a check commits. By its arrival, earlier ones have had their turn. */
    void sendMarker(String text) throws Exception {
        answering(text, LocalTransactionState.COMMIT_MESSAGE).send(text, LocalTransactionState.UNKNOW);
    }

    int checks(String text) {
        return checks.getOrDefault(text, 0);
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
        var outcome = (FutureTask<?>) argument;
        outcome.run();
        try {
            return (LocalTransactionState) outcome.get();
        } catch (ExecutionException | InterruptedException failure) {
            throw new IllegalStateException(failure);
        }
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        String text = Bodies.text(message);
        int count = checks.merge(text, 1, Integer::sum);
        var inTurn = answers.getOrDefault(text, List.of(LocalTransactionState.UNKNOW));
        return inTurn.get(Math.min(count, inTurn.size()) - 1);
    }
}
