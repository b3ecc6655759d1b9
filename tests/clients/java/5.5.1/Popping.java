import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.message.MessageRequestMode;

/** POP: consumers that share a queue and acknowledge each message. */
final class Popping {
    private static final Duration BRIEFLY = Duration.ofSeconds(2);

    private Popping() {}

    @Scenario
    static void poppingMembersShareOneQueue(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        Member first = popping(fixture).join("*");
        Member second = popping(fixture).join("*");
        var texts = new ArrayList<String>();
        Check.eventually(true, () -> {
            texts.addAll(fixture.deal("from" + texts.size(), 10, queues));
            return first.texts().size() >= 20 && second.texts().size() >= 20;
        }, "whether both members get messages");
        Check.eventually(
                Bodies.sorted(texts),
                () -> Stream.concat(first.texts().stream(), second.texts().stream()).sorted().toList(),
                "messages received by either");
        Offsets.awaitCommitted(fixture, queues, texts.size());
    }

    /** The client itself chooses the wait, of 10 s. */
    @Scenario
    static void aFailedPopComesBack(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        fixture.deal("job", 2, queues);
        Member member = popping(fixture);
        // Longer than the scenario waits, so only the client's request can bring the message back.
        member.consumer.setPopInvisibleTime(Check.PATIENCE.multipliedBy(2).toMillis());
        member.failing(message -> Bodies.text(message).equals("job-0") && message.getReconsumeTimes() == 0);
        member.join("*").expectAttempts("job-0 0", "job-1 0", "job-0 1");
        Offsets.awaitCommitted(fixture, queues, 2);
    }

    @Scenario
    static void onlyAnUnacknowledgedPopComesBack(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        fixture.deal("job", 3, queues);
        var popper = new Popper(fixture, queues.get(0), false);
        long start = System.currentTimeMillis();
        List<MessageExt> popped = popper.pop(3, BRIEFLY);
        Check.equal(List.of("job-0 0", "job-1 0", "job-2 0"), Popper.attempts(popped), "the first pop");
        popper.acknowledge(popped.get(0));
        popper.acknowledge(popped.get(2));
        Check.equal(List.of("job-1 1"), Popper.attempts(popper.pop(3, Check.PATIENCE)), "the second pop");
        // The broker's clock counts whole milliseconds.
        Check.that(System.currentTimeMillis() - start >= BRIEFLY.toMillis() - 1, "it was invisible for its time");
        popper.expectNothing();
    }

    @Scenario
    static void anOrderedPopWaitsForEarlierMessages(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        fixture.deal("step", 3, queues);
        var popper = new Popper(fixture, queues.get(0), true);
        Check.equal(List.of("step-0 0"), Popper.attempts(popper.pop(1, BRIEFLY)), "the first pop");
        List<MessageExt> again = popper.pop(1, Check.PATIENCE);
        Check.equal(List.of("step-0 1"), Popper.attempts(again), "the pop after no acknowledgement");
        popper.expectNothing();
        popper.acknowledge(again.get(0));
        Check.equal(List.of("step-1 0", "step-2 0"), Popper.attempts(popper.pop(2, BRIEFLY)), "the last pop");
    }

    private static Member popping(Fixture fixture) throws Exception {
        fixture.admin().setMessageRequestMode(
                fixture.broker, fixture.topic, fixture.group, MessageRequestMode.POP, 8, Check.PATIENCE.toMillis());
        var member = new Member(fixture);
        member.consumer.setClientRebalance(false);
        return member;
    }
}
