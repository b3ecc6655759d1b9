import java.util.List;
import org.apache.rocketmq.client.consumer.store.OffsetStore;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.client.consumer.store.RemoteBrokerOffsetStore;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** A queue's offsets, and a group's. */
final class Offsets {
    private Offsets() {}

    @Scenario
    static void aQueueReportsItsBounds(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        fixture.deal("counted", 7, queues.subList(0, 1));
        var admin = fixture.admin();
        Check.equal(0L, admin.minOffset(queues.get(0)), "the minimum");
        Check.equal(7L, admin.maxOffset(queues.get(0)), "the maximum");
        Check.equal(0L, admin.minOffset(queues.get(1)), "the minimum of an empty queue");
        Check.equal(0L, admin.maxOffset(queues.get(1)), "the maximum of an empty queue");
    }

    @Scenario
    static void aTimeFindsTheFirstMessageAtOrAfterIt(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var admin = fixture.admin();
        Check.equal(0L, admin.searchOffset(queue, System.currentTimeMillis()), "the offset in an empty queue");
        long start = System.currentTimeMillis();
        for (int burst = 0; burst < 5; burst++) {
            fixture.deal("burst" + burst, 4, List.of(queue));
            // Leaves times at which nothing was stored.
            Thread.sleep(20);
        }
        List<Long> times = fixture.read(queue).stream().map(MessageExt::getStoreTimestamp).toList();
        Check.equal(times.stream().sorted().toList(), times, "store times");
        Check.that(times.get(0) > start - 1000, "store times follow the clock");
        Check.that(times.get(19) < System.currentTimeMillis() + 1000, "store times are not in the future");

        Check.equal(0L, admin.searchOffset(queue, 1), "the offset long ago");
        for (long stored : times) {
            for (long time : List.of(stored - 1, stored, stored + 1)) {
                long earlier = times.stream().filter(other -> other < time).count();
                Check.equal(earlier, admin.searchOffset(queue, time), "the offset at " + time + " among " + times);
            }
        }
    }

    @Scenario
    static void aRestartedConsumerResumesWhereItStopped(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        consumeRound(fixture, queues, 1);
        consumeRound(fixture, queues, 2);
    }

    /**
     * Sends five messages to each queue, which a new member must get without any from earlier rounds.
     * Returns once the member has left and the broker has its offsets.
     */
    static void consumeRound(Fixture fixture, List<MessageQueue> queues, int round) throws Exception {
        List<String> texts = fixture.deal("round" + round, 5 * queues.size(), queues);
        Member member = new Member(fixture).join("*");
        member.expectExactly(texts);
        member.leave();
        awaitCommitted(fixture, queues, 5L * round);
    }

    /** Waits, because clients commit without asking for a reply. */
    static void awaitCommitted(Fixture fixture, List<MessageQueue> queues, long offset) throws Exception {
        for (MessageQueue queue : queues) {
            Check.eventually(offset, () -> committed(fixture, queue), "the group's offset in " + queue);
        }
    }

    /** Asks the broker for the group's offset, without joining the group. */
    static long committed(Fixture fixture, MessageQueue queue) throws Exception {
        var connections = MQClientManager.getInstance().getOrCreateMQClientInstance(fixture.admin());
        OffsetStore store = new RemoteBrokerOffsetStore(connections, fixture.group);
        return store.readOffset(queue, ReadOffsetType.READ_FROM_STORE);
    }
}
