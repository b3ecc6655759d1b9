import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The application's database: whether each local transaction was committed, by its message's text. */
final class Outcomes implements TransactionListener {
    private final Map<String, LocalTransactionState> decided = new ConcurrentHashMap<>();

    /** The client calls this only once the half message has been acknowledged. */
    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object text) {
        var random = ThreadLocalRandom.current();
        LocalTransactionState outcome = random.nextBoolean()
                ? LocalTransactionState.COMMIT_MESSAGE
                : LocalTransactionState.ROLLBACK_MESSAGE;
        decide((String) text, outcome);
        // Some are left for a broker to ask about, so that many are open whenever a master fails.
        return random.nextInt(3) == 0 ? LocalTransactionState.UNKNOW : outcome;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return decided.getOrDefault(Application.text(message), LocalTransactionState.UNKNOW);
    }

    /** A half message whose send failed may have been stored all the same. */
    void rollBackUnlessDecided(String text) {
        decide(text, LocalTransactionState.ROLLBACK_MESSAGE);
    }

    private void decide(String text, LocalTransactionState outcome) {
        if (decided.putIfAbsent(text, outcome) == null) {
            Application.note(outcome == LocalTransactionState.COMMIT_MESSAGE ? "committed" : "withdrawn", text);
        }
    }
}
