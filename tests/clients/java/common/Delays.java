import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Delay levels and timers. */
final class Delays {
    private Delays() {}

    @Scenario
    static void aDelayedMessageWaitsForItsLevel(Fixture fixture) throws Exception {
        // A level past the last means the last.
        expectWaits(fixture, Map.of(
                atLevel(fixture, 1), 1000L, atLevel(fixture, 2), 2000L, atLevel(fixture, 99), 1000L));
    }

    @Scenario
    static void aTimerWaitsForItsDelay(Fixture fixture) throws Exception {
        expectWaits(fixture, Map.of(
                Release.delayMillis(fixture.message("millis"), 1234), 1234L,
                Release.delaySeconds(fixture.message("seconds"), 2), 2000L));
    }

    @Scenario
    static void timersFireInOrderOfTimeAndNeverEarly(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        Member member = listening(fixture, queue);
        var texts = new ArrayList<>(List.of("ready"));
        long first = System.currentTimeMillis() + 3000;
        for (int index = 19; index >= 0; index--) {
            long due = first + 37 * index;
            fixture.send(Release.deliverAt(fixture.message(Long.toString(due)), due), queue);
            texts.add(1, Long.toString(due));
        }
        boolean allWaited = System.currentTimeMillis() < first;
        member.expectExactly(texts);
        for (Member.Delivery delivery : member.deliveries().subList(1, texts.size())) {
            Check.that(delivery.wallMs() >= Long.parseLong(delivery.text()), delivery + " is not early");
        }
        if (allWaited) {
            Check.equal(texts, Bodies.texts(fixture.read(queue)), "the order in the queue");
        }
    }

    @Scenario
    static void aTimeInThePastIsDeliveredAtOnce(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        fixture.send(Release.deliverAt(fixture.message("past"), System.currentTimeMillis() - 60_000), queue);
        Check.equal(List.of("past"), Bodies.texts(fixture.read(queue)), "bodies");
    }

    @Scenario
    static void aTimerReachesAtMost366DaysAhead(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        long limit = Duration.ofDays(366).toSeconds();
        fixture.send(Release.delaySeconds(fixture.message("furthest"), limit), queue);
        for (Message beyond : List.of(
                Release.delaySeconds(fixture.message("seconds"), limit + 1),
                Release.delayMillis(fixture.message("millis"), limit * 1000 + 1),
                Release.deliverAt(fixture.message("time"), Long.MAX_VALUE))) {
            Check.refused(Bodies.text(beyond), () -> fixture.send(beyond, queue), Code.ILLEGAL_MESSAGE);
        }
        fixture.send(Release.delayMillis(fixture.message("soon"), 100), queue);
        Check.equal(List.of("soon"), Bodies.texts(fixture.readOnceItHolds(1, queue)), "bodies");
    }

    private static void expectWaits(Fixture fixture, Map<Message, Long> waitsMs) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        Member member = listening(fixture, queue);
        var earliest = new HashMap<>(Map.of("ready", 0L));
        for (var wait : waitsMs.entrySet()) {
            earliest.put(Bodies.text(wait.getKey()), System.currentTimeMillis() + wait.getValue());
            fixture.send(wait.getKey(), queue);
        }
        member.expectExactly(List.copyOf(earliest.keySet()));
        for (Member.Delivery delivery : member.deliveries()) {
            Check.that(delivery.wallMs() >= earliest.get(delivery.text()), delivery.text() + " is not early");
        }
    }

    /** A member that is known to be pulling, so that it would see an early message early. */
    private static Member listening(Fixture fixture, MessageQueue queue) throws Exception {
        fixture.send(fixture.message("ready"), queue);
        Member member = new Member(fixture).join("*");
        member.expectExactly(List.of("ready"));
        return member;
    }

    private static Message atLevel(Fixture fixture, int level) {
        Message message = fixture.message("level-" + level);
        message.setDelayTimeLevel(level);
        return message;
    }
}
