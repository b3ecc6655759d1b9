import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** Queues that are made after a group has subscribed. */
final class NewQueues {
    private NewQueues() {}

    @Scenario
    static void aConsumerStartedBeforeItsTopicGetsTheFirstMessage(Fixture fixture) throws Exception {
        Member member = joinFromTheEnd(fixture);
        fixture.producer().send(fixture.message("first"));
        member.expectExactly(List.of("first"));
    }

    @Scenario
    static void addedQueuesAreReadFromTheirStart(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        Member member = joinFromTheEnd(fixture);
        var texts = new ArrayList<>(fixture.deal("old", 2, queues));
        member.expectExactly(texts);
        texts.addAll(fixture.deal("added", 6, fixture.configureTopic(3, Fixture.READ_WRITE)));
        member.expectExactly(texts);
    }

    private static Member joinFromTheEnd(Fixture fixture) throws Exception {
        var member = new Member(fixture);
        member.consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
        member.consumer.setPollNameServerInterval(500);
        return member.join("*");
    }
}
