import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** An administrator's view of how far queues and groups have got, and moving a group. */
final class Progress {
    private Progress() {}

    @Scenario
    static void topicStatisticsGiveEachQueuesBoundsAndLastWrite(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(3);
        fixture.deal("counted", 5, queues.subList(0, 2));
        var table = fixture.admin().examineTopicStats(fixture.topic).getOffsetTable();
        Check.equal(Set.copyOf(queues), table.keySet(), "queues");
        for (MessageQueue queue : queues) {
            List<MessageExt> stored = fixture.read(queue);
            long lastWrite = stored.isEmpty() ? 0 : stored.get(stored.size() - 1).getStoreTimestamp();
            var row = table.get(queue);
            Check.equal(
                    List.of(0L, (long) stored.size(), lastWrite),
                    List.of(row.getMinOffset(), row.getMaxOffset(), row.getLastUpdateTimestamp()),
                    "the statistics of " + queue);
        }
    }

    @Scenario
    static void consumeStatisticsGiveAGroupsLag(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        Offsets.consumeRound(fixture, queues, 1);
        fixture.deal("waiting", 6, queues);
        var table = fixture.admin().examineConsumeStats(fixture.group).getOffsetTable();
        for (MessageQueue queue : queues) {
            var row = table.get(queue);
            Check.that(row != null, queue + " is among " + table.keySet());
            Check.equal(
                    List.of(8L, 5L, fixture.read(queue).get(4).getStoreTimestamp()),
                    List.of(row.getBrokerOffset(), row.getConsumerOffset(), row.getLastTimestamp()),
                    "the progress in " + queue);
        }
    }

    @Scenario
    static void aGroupThatIsOfflineResumesFromAReset(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        Offsets.consumeRound(fixture, queues, 1);
        long time = timeAfterEverySend();
        Offsets.consumeRound(fixture, queues, 2);
        reset(fixture, queues, time, 5);
        new Member(fixture).join("*").expectExactly(Bodies.numbered("round2", 10));
    }

    @Scenario
    static void aGroupThatIsOnlineFollowsAReset(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        var texts = new ArrayList<>(fixture.deal("once", 6, queues));
        long time = timeAfterEverySend();
        List<String> repeated = fixture.deal("twice", 6, queues);
        texts.addAll(repeated);
        Member member = new Member(fixture).join("*");
        member.expectExactly(texts);
        reset(fixture, queues, time, 3);
        texts.addAll(repeated);
        member.expectExactly(texts);
    }

    private static void reset(Fixture fixture, List<MessageQueue> queues, long time, long offset) throws Exception {
        Check.equal(
                queues.stream().collect(Collectors.toMap(queue -> queue, queue -> offset)),
                fixture.admin().resetOffsetByTimestamp(fixture.topic, fixture.group, time, true),
                "the new offsets");
    }

    /** Later than every store time so far, and no later than any to come. */
    private static long timeAfterEverySend() throws Exception {
        long time = System.currentTimeMillis() + 1;
        Check.eventually(true, () -> System.currentTimeMillis() > time + 10, "whether the clock has moved on");
        return time;
    }
}
