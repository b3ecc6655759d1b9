import java.util.List;
import org.apache.rocketmq.common.message.MessageQueue;

/** A broker that creates neither topics nor groups on first use. */
final class NoAutoCreation {
    private NoAutoCreation() {}

    @Scenario
    static void aTopicTakesSendsOnlyWhileItExists(Fixture fixture) throws Exception {
        var producer = fixture.producer();
        Check.refused("a send before creation", () -> producer.send(fixture.message("too early")), Code.NO_ROUTE);
        Check.equal(List.of(), fixture.route(), "the route");

        MessageQueue queue = fixture.createTopic(1).get(0);
        Check.equal(0L, fixture.send(fixture.message("in time"), queue).getQueueOffset(), "the first offset");

        // The producer still holds the route, so this refusal comes from the broker.
        fixture.deleteTopic();
        Check.refused("a send after deletion", () -> fixture.send(fixture.message("too late"), queue), Code.NO_TOPIC);
    }

    @Scenario
    static void aGroupConsumesOnlyWhileItExists(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        List<String> texts = fixture.deal("guarded", 3, queues);
        Check.refused("a pull before creation", () -> fixture.pull(queues.get(0), 0), Code.NO_GROUP);

        fixture.configureGroup(fixture.pullerGroup, true);
        Check.equal(texts, Bodies.texts(fixture.read(queues.get(0))), "bodies");

        fixture.admin().deleteSubscriptionGroup(fixture.broker, fixture.pullerGroup);
        Check.refused("a pull after deletion", () -> fixture.pull(queues.get(0), 0), Code.NO_GROUP);
    }

    @Scenario
    static void aPushConsumerWorksInACreatedGroup(Fixture fixture) throws Exception {
        fixture.configureGroup(fixture.group, true);
        Offsets.consumeRound(fixture, fixture.createTopic(4), 1);
    }
}
