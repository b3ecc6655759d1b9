import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.util.List;
import org.apache.rocketmq.common.message.MessageQueue;

/** Half messages, their outcomes, and the broker's checks. */
final class Transactions {
    private static final int CHECK_LIMIT = 4;

    private Transactions() {}

    @Scenario
    static void aTransactionDecidedAtOnceIsNeverChecked(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var transactor = new Transactor(fixture);
        transactor.send("rolled-back", ROLLBACK_MESSAGE);
        transactor.send("committed", () -> {
            Check.equal(0L, fixture.admin().maxOffset(queue), "messages visible before the commit");
            return COMMIT_MESSAGE;
        });
        transactor.sendMarker("marker");
        expectQueue(fixture, queue, "committed", "marker");
        Check.equal(0, transactor.checks("committed") + transactor.checks("rolled-back"), "checks");
    }

    @Scenario
    static void anUndecidedTransactionIsCheckedUntilItIsAnswered(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var transactor = new Transactor(fixture);
        transactor.answering("rolled-back", ROLLBACK_MESSAGE).send("rolled-back", UNKNOW);
        transactor.answering("committed", UNKNOW, UNKNOW, COMMIT_MESSAGE).send("committed", UNKNOW);
        expectQueue(fixture, queue, "committed");
        List<Integer> checks = List.of(transactor.checks("rolled-back"), transactor.checks("committed"));
        Check.that(checks.get(0) >= 1 && checks.get(1) >= 3, "both were checked often enough: " + checks);

        transactor.sendMarker("marker");
        expectQueue(fixture, queue, "committed", "marker");
        Check.equal(checks, List.of(transactor.checks("rolled-back"), transactor.checks("committed")), "checks");
    }

    @Scenario
    static void aCommitThatFollowsACheckDeliversNothingMore(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var transactor = new Transactor(fixture);
        transactor.answering("slow", COMMIT_MESSAGE).send("slow", () -> {
            expectQueue(fixture, queue, "slow");
            return COMMIT_MESSAGE;
        });
        transactor.sendMarker("marker");
        expectQueue(fixture, queue, "slow", "marker");
    }

    @Scenario
    static void checksStopAtTheirLimit(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var transactor = new Transactor(fixture);
        transactor.send("abandoned", UNKNOW);
        Check.eventually(true, () -> transactor.checks("abandoned") >= CHECK_LIMIT, "whether the limit is reached");
        transactor.sendMarker("marker");
        expectQueue(fixture, queue, "marker");
        // One more may have left while the last answer was on its way.
        Check.that(transactor.checks("abandoned") <= CHECK_LIMIT + 1, "the checks have stopped");
    }

    /** Waits until the queue holds these messages, each once, and no others. */
    static void expectQueue(Fixture fixture, MessageQueue queue, String... texts) throws Exception {
        List<String> found = Bodies.texts(fixture.readOnceItHolds(texts.length, queue));
        Check.equal(Bodies.sorted(List.of(texts)), Bodies.sorted(found), "bodies");
    }
}
