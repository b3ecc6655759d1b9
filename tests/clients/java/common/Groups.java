import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** Push consumers, alone and in groups. */
final class Groups {
    /** Left alone, a client rebalances every 20 s. Only the broker's notice makes it this quick. */
    private static final Duration REBALANCE_LIMIT = Duration.ofSeconds(8);

    private Groups() {}

    @Scenario
    static void aPushConsumerGetsTheBacklogAndThenNewMessages(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        var texts = new ArrayList<>(fixture.deal("backlog", 200, queues));
        Member member = new Member(fixture).join("*");
        member.expectExactly(texts);
        texts.addAll(fixture.deal("live", 40, queues));
        member.expectExactly(texts);
    }

    @Scenario
    static void aClusterRebalancesAsSoonAsAMemberJoinsOrLeaves(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        Member first = new Member(fixture).join("*");
        first.expectExactly(fixture.deal("alone", 8, queues));

        Member second = new Member(fixture).join("*");
        Check.within(REBALANCE_LIMIT, List.of(2, 2), () -> List.of(first.queues().size(), second.queues().size()),
                "queues per member");
        var covered = new HashSet<>(first.queues());
        covered.addAll(second.queues());
        Check.equal(Set.copyOf(queues), covered, "the queues of both members");
        first.expectAtLeast(fixture.deal("first", 8, first.queues()));
        second.expectAtLeast(fixture.deal("second", 8, second.queues()));

        second.leave();
        Check.within(REBALANCE_LIMIT, queues, first::queues, "the remaining member's queues");
        first.expectAtLeast(fixture.deal("alone-again", 8, queues));
    }

    @Scenario
    static void everyBroadcastMemberGetsEveryMessage(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        List<Member> members = List.of(new Member(fixture), new Member(fixture));
        for (Member member : members) {
            member.consumer.setMessageModel(Release.BROADCASTING);
            member.join("*");
        }
        List<String> texts = fixture.deal("broadcast", 40, queues);
        for (Member member : members) {
            member.expectExactly(texts);
        }
    }

    @Scenario
    static void aPushConsumerGetsOnlyItsTags(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        Member member = new Member(fixture).join("Aa || 订单 || 🚀");
        fixture.send(fixture.message("untagged"), queue);
        // "BB" has the same Java hash as "Aa".
        for (String tag : List.of("other", "BB", "Aa", "退款", "订单", "🛰", "🚀")) {
            fixture.send(fixture.tagged(tag), queue);
        }
        member.expectExactly(List.of("Aa", "订单", "🚀"));
    }

    @Scenario
    static void aNewGroupFromTheLastOffsetGetsAYoungBacklog(Fixture fixture) throws Exception {
        List<String> backlog = fixture.deal("young", 20, fixture.createTopic(4));
        var member = new Member(fixture);
        member.consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
        member.join("*").expectExactly(backlog);
    }
}
