import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** The plain and the lite pull consumer. */
final class Pulling {
    /** Half of the 20 s for which the client lets the broker hold a pull. */
    private static final Duration WAKE_LIMIT = Duration.ofSeconds(10);
    /** A client cannot see that its pull is being held, only that no answer has come. */
    private static final Duration TIME_TO_PARK = Duration.ofMillis(500);

    private Pulling() {}

    @Scenario
    static void aShortPollReturnsWhatIsThere(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        expect(PullStatus.NO_NEW_MSG, 0, fixture.pull(queue, 0));
        List<String> texts = fixture.deal("short", 10, List.of(queue));

        PullResult middle = fixture.puller().pull(queue, "*", 3, 4);
        expect(PullStatus.FOUND, 7, middle);
        Check.equal(texts.subList(3, 7), Bodies.texts(middle.getMsgFoundList()), "bodies");
        Check.equal(List.of(0L, 10L), List.of(middle.getMinOffset(), middle.getMaxOffset()), "the queue's bounds");
        expect(PullStatus.NO_NEW_MSG, 10, fixture.pull(queue, 10));
    }

    @Scenario
    static void anOffsetPastTheEndIsCorrected(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        fixture.deal("few", 3, List.of(queue));
        expect(PullStatus.OFFSET_ILLEGAL, 3, fixture.pull(queue, 1000));
    }

    @Scenario
    static void aLongPollIsWokenByAnArrival(Fixture fixture) throws Exception {
        // Every queue, so that some are on another core than the connection.
        for (MessageQueue queue : fixture.createTopic(4)) {
            Future<PullResult> poll = park(fixture, queue);
            fixture.send(fixture.message("wake"), queue);
            PullResult woken = poll.get(WAKE_LIMIT.toSeconds(), TimeUnit.SECONDS);
            expect(PullStatus.FOUND, 1, woken);
            Check.equal(List.of("wake"), Bodies.texts(woken.getMsgFoundList()), "bodies");
        }
    }

    @Scenario
    static void aLongPollEndsEmptyWhenItsTimeIsUp(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        fixture.puller().setBrokerSuspendMaxTimeMillis(2000);
        long start = System.nanoTime();
        expect(PullStatus.NO_NEW_MSG, 0, fixture.puller().pullBlockIfNotFound(queue, "*", 0, 32));
        long heldMillis = Duration.ofNanos(System.nanoTime() - start).toMillis();
        Check.that(heldMillis >= 1800, "the pull is held for 2 s, not " + heldMillis + " ms");
    }

    @Scenario
    static void theBrokerFiltersByTag(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        fixture.send(fixture.message("untagged"), queue);
        List<String> tags = List.of("red", "绿色", "🚀", "blue");
        for (String tag : tags) {
            fixture.send(fixture.tagged(tag), queue);
        }
        // The client filters too. With room for one message, it finds the right one only if the
        // broker has skipped the others.
        for (String tag : tags) {
            PullResult result = fixture.puller().pull(queue, "absent || " + tag, 0, 1);
            Check.equal(PullStatus.FOUND, result.getPullStatus(), "a pull for " + tag);
            Check.equal(List.of(tag), Bodies.texts(result.getMsgFoundList()), "bodies");
        }
        expect(PullStatus.NO_MATCHED_MSG, 5, fixture.puller().pull(queue, "absent", 0, 32));
    }

    @Scenario
    static void aLiteConsumerPollsItsSubscriptionAndCommits(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        List<String> backlog = fixture.deal("backlog", 40, queues);
        DefaultLitePullConsumer consumer = liteConsumer(fixture);
        consumer.subscribe(fixture.topic, "*");
        consumer.start();
        Check.equal(Bodies.sorted(backlog), Bodies.sorted(poll(consumer, 40)), "the backlog");
        List<String> live = fixture.deal("live", 8, queues);
        Check.equal(Bodies.sorted(live), Bodies.sorted(poll(consumer, 8)), "later messages");

        consumer.commit(Set.copyOf(queues), true);
        Offsets.awaitCommitted(fixture, queues, 12);
    }

    @Scenario
    static void aLiteConsumerSeeksInAnAssignedQueue(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(2).get(1);
        List<String> texts = fixture.deal("assigned", 30, List.of(queue));
        DefaultLitePullConsumer consumer = liteConsumer(fixture);
        consumer.start();
        consumer.assign(List.of(queue));
        Check.equal(texts, poll(consumer, 30), "the whole queue");
        consumer.seek(queue, 25);
        Check.equal(texts.subList(25, 30), poll(consumer, 5), "messages after the seek");
    }

    private static void expect(PullStatus status, long nextOffset, PullResult result) {
        Check.equal(status, result.getPullStatus(), "the pull's status");
        Check.equal(nextOffset, result.getNextBeginOffset(), "the next offset");
    }

    private static Future<PullResult> park(Fixture fixture, MessageQueue queue) throws Exception {
        var puller = fixture.puller();
        var poll = new FutureTask<>(() -> puller.pullBlockIfNotFound(queue, "*", 0, 32));
        new Thread(poll).start();
        Thread.sleep(TIME_TO_PARK.toMillis());
        Check.that(!poll.isDone(), "a long poll of an empty queue is held");
        return poll;
    }

    private static DefaultLitePullConsumer liteConsumer(Fixture fixture) {
        var consumer = new DefaultLitePullConsumer(fixture.group);
        fixture.adopt(consumer, consumer::shutdown);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setAutoCommit(false);
        return consumer;
    }

    private static List<String> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
        var texts = new ArrayList<String>();
        Check.eventually(count, () -> {
            texts.addAll(Bodies.texts(consumer.poll(100)));
            return texts.size();
        }, "messages polled");
        return texts;
    }
}
