import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.LongStream;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Consumers that lock their queues and take one message at a time. */
final class Ordering {
    private Ordering() {}

    @Scenario
    static void aFailureHoldsUpAnOrderedQueue(Fixture fixture) throws Exception {
        fixture.deal("step", 3, fixture.createTopic(1));
        new Member(fixture)
                .ordered()
                .failing(message -> message.getQueueOffset() == 1 && message.getReconsumeTimes() < 2)
                .join("*")
                .expectAttempts("step-0 0", "step-1 0", "step-1 1", "step-1 2", "step-2 0");
    }

    @Scenario
    static void anOrderedConsumerGivesUpToTheDeadLetters(Fixture fixture) throws Exception {
        fixture.deal("step", 2, fixture.createTopic(1));
        Member member = new Member(fixture).ordered().failing(message -> Bodies.text(message).equals("step-0"));
        member.consumer.setMaxReconsumeTimes(2);
        member.join("*").expectAttempts("step-0 0", "step-0 1", "step-0 2", "step-1 0");
        Check.equal("step-0", Bodies.text(Retries.deadLetter(fixture)), "the dead letter");
    }

    @Scenario
    static void lockedQueuesChangeHandsInOrderWhenTheirHolderLeaves(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        Member holder = new Member(fixture).ordered().join("*");
        var texts = new ArrayList<>(fixture.deal("alone", 20, queues));
        holder.expectExactly(texts);

        Member heir = new Member(fixture).ordered().join("*");
        Check.eventually(4, () -> heir.queues().size(), "queues that the second member asks for");
        texts.addAll(fixture.deal("contested", 100, queues));
        holder.expectExactly(texts);
        Check.equal(List.of(), heir.texts(), "messages from queues that another member has locked");

        var leaving = CompletableFuture.runAsync(holder::leave);
        texts.addAll(fixture.deal("meanwhile", 200, queues));
        leaving.get();
        List<String> last = fixture.deal("inherited", 20, queues);
        texts.addAll(last);
        heir.expectAtLeast(last);
        for (MessageQueue queue : queues) {
            expectHandover(queue, texts.size() / queues.size(), holder, heir);
        }
    }

    /** The heir may repeat what the holder had not committed, but neither skips or swaps anything. */
    static void expectHandover(MessageQueue queue, long end, Member holder, Member heir) {
        List<Long> before = offsets(holder, queue).stream().distinct().toList();
        List<Long> after = offsets(heir, queue);
        Check.equal(range(0, before.size()), before, "the holder's offsets in " + queue);
        Check.equal(range(end - after.size(), end), after, "the heir's offsets in " + queue);
        Check.that(before.size() + after.size() >= end, "nothing is skipped between " + before + " and " + after);
    }

    private static List<Long> offsets(Member member, MessageQueue queue) {
        return member.deliveries().stream()
                .map(Member.Delivery::message)
                .filter(message -> message.getQueueId() == queue.getQueueId())
                .map(MessageExt::getQueueOffset)
                .toList();
    }

    private static List<Long> range(long start, long end) {
        return LongStream.range(start, end).boxed().toList();
    }
}
