import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** What the broker still owes when it is killed. These run one at a time. */
final class UnfinishedWork {
    private UnfinishedWork() {}

    @Scenario
    static void timersFireOnceEachAcrossAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        List<String> texts = Bodies.numbered("timer", 200);
        // Some fire before the kill, some fall due while the broker is down, and some after that.
        for (int index = 0; index < texts.size(); index++) {
            fixture.send(Release.delayMillis(fixture.message(texts.get(index)), 1 + 7L * index), queue);
        }
        Check.eventually(true, () -> fixture.admin().maxOffset(queue) >= 20, "whether timers are firing");
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");

        List<MessageExt> fired = fixture.readOnceItHolds(texts.size(), queue);
        Check.equal(Bodies.sorted(texts), Bodies.sorted(Bodies.texts(fired)), "bodies");
        for (MessageExt message : fired) {
            long due = message.getBornTimestamp() + Long.parseLong(message.getProperty("TIMER_DELAY_MS"));
            Check.that(message.getStoreTimestamp() >= due, Bodies.text(message) + " is not early");
        }
    }

    @Scenario
    static void undecidedTransactionsAreCheckedAfterAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var before = new Transactor(fixture);
        before.send("committed", COMMIT_MESSAGE);
        Transactions.expectQueue(fixture, queue, "committed");
        before.send("to-commit", UNKNOW);
        before.send("to-roll-back", UNKNOW);
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");

        var after = new Transactor(fixture)
                .answering("committed", COMMIT_MESSAGE)
                .answering("to-commit", COMMIT_MESSAGE)
                .answering("to-roll-back", ROLLBACK_MESSAGE);
        after.sendMarker("marker");
        Check.eventually(true, () -> after.checks("to-roll-back") > 0, "whether the other was checked too");
        Transactions.expectQueue(fixture, queue, "committed", "to-commit", "marker");
    }

    @Scenario
    static void aRunningConsumersSelectorHoldsAfterAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var wanted = new ArrayList<>(Selectors.sendAssortment(fixture, queue));
        var member = new Member(fixture);
        // The restarted broker learns the selector from the next heartbeat.
        Restarts.prepareToOutlast(member.consumer);
        member.join(Selectors.SELECTOR).expectExactly(wanted);
        Driver.ask("kill");
        Driver.ask("start with other cores");

        wanted.addAll(Selectors.sendAssortment(fixture, queue));
        member.expectExactly(wanted);
    }

    @Scenario
    static void aPendingRetryArrivesAfterAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        fixture.send(fixture.message("job"), queue);
        Member before = new Member(fixture).failing(message -> message.getReconsumeTimes() == 0).join("*");
        // The client moves past a failed message once the broker has taken it back.
        Check.eventually(
                1L,
                () -> before.consumer.getOffsetStore().readOffset(queue, ReadOffsetType.READ_FROM_MEMORY),
                "the member's own offset");
        Driver.ask("kill");
        Restarts.restart(fixture, "start");

        Check.equal(List.of("job"), Bodies.texts(fixture.readOnceItHolds(1, Retries.retryQueue(fixture))), "retries");
        Member after = new Member(fixture).join("*");
        Check.eventually(
                List.of("job"),
                () -> after.deliveries().stream().filter(one -> one.retries() == 1).map(Member.Delivery::text).toList(),
                "retries received");
    }

    @Scenario
    static void orderedConsumptionGoesOnInOrderAfterAKill(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        List<String> texts = fixture.deal("step", 40, queues);
        Member before = new Member(fixture).ordered().failing(message -> message.getQueueOffset() == 10).join("*");
        before.expectAtLeast(texts.subList(0, 22));
        Driver.ask("kill");
        Restarts.restart(fixture, "start");

        // Under the same client id, since another would have to outwait the locks.
        Member after = new Member(fixture).ordered();
        after.consumer.setInstanceName(before.consumer.getInstanceName());
        after.join("*").expectAtLeast(texts.subList(20, 40));
        for (MessageQueue queue : queues) {
            Ordering.expectHandover(queue, 20, before, after);
        }
    }
}
