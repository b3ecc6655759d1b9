import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.message.MessageQueue;

/** Creating, changing and deleting topics and groups. */
final class Topics {
    private Topics() {}

    @Scenario
    static void theFirstSendCreatesATopic(Fixture fixture) throws Exception {
        Check.equal(List.of(), fixture.route(), "the route before any send");
        SendResult reply = fixture.producer().send(fixture.message("first"));
        fixture.awaitRoute(4, Fixture.READ_WRITE);
        Check.equal(List.of("first"), Bodies.texts(fixture.read(reply.getMessageQueue())), "bodies");
    }

    @Scenario
    static void aTopicGrowsAndKeepsItsMessages(Fixture fixture) throws Exception {
        List<String> old = fixture.deal("old", 3, fixture.createTopic(1));
        List<MessageQueue> queues = fixture.configureTopic(6, Fixture.READ_WRITE);
        fixture.disconnect();
        List<String> added = fixture.deal("added", 3, queues.subList(5, 6));
        Check.equal(old, Bodies.texts(fixture.read(queues.get(0))), "the old queue");
        Check.equal(added, Bodies.texts(fixture.read(queues.get(5))), "a new queue");
    }

    @Scenario
    static void aDeletedTopicIsGoneAndComesBackEmpty(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        Offsets.consumeRound(fixture, queues, 1);
        // This also gives the puller the broker's address, which it could not look up later.
        Check.equal(5, fixture.read(queues.get(0)).size(), "messages before deletion");
        fixture.deleteTopic();
        Check.eventually(List.of(), fixture::route, "the route of a deleted topic");
        Check.refused("a pull", () -> fixture.pull(queues.get(0), 0), Code.NO_TOPIC);

        fixture.disconnect();
        for (MessageQueue queue : fixture.createTopic(4)) {
            Check.equal(List.of(), fixture.read(queue), "messages in " + queue);
        }
        // An offset left over from the old topic would make the group skip these.
        Offsets.consumeRound(fixture, queues, 1);
    }

    @Scenario
    static void aReadOnlyTopicIsReadButNotWritten(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        List<String> texts = fixture.deal("kept", 3, queues);
        fixture.configureTopic(1, PermName.PERM_READ);
        // Write permission acts through the route, which a producer caches.
        fixture.disconnect();
        Check.refused("a send", () -> fixture.producer().send(fixture.message("refused")), Code.NO_ROUTE);
        Check.equal(texts, Bodies.texts(fixture.read(queues.get(0))), "bodies");
    }

    @Scenario
    static void aWriteOnlyTopicIsWrittenButNotRead(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.configureTopic(1, PermName.PERM_WRITE);
        List<String> texts = fixture.deal("hidden", 3, queues);
        Check.refused("a pull", () -> fixture.pull(queues.get(0), 0), Code.NO_PERMISSION);
        fixture.configureTopic(1, Fixture.READ_WRITE);
        Check.equal(texts, Bodies.texts(fixture.read(queues.get(0))), "bodies");
    }

    @Scenario
    static void aDisabledGroupMayNotPull(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        List<String> texts = fixture.deal("withheld", 3, queues);
        fixture.configureGroup(fixture.pullerGroup, false);
        Check.refused("a pull", () -> fixture.pull(queues.get(0), 0), Code.NO_PERMISSION);
        fixture.configureGroup(fixture.pullerGroup, true);
        Check.equal(texts, Bodies.texts(fixture.read(queues.get(0))), "bodies");
    }

    /** The 5.x client calls the request's field {@code cleanOffset}, and 4.9 {@code removeOffset}. */
    @Scenario
    static void aGroupDeletedWithItsOffsetsStartsAgain(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(2);
        Offsets.consumeRound(fixture, queues, 1);
        fixture.admin().deleteSubscriptionGroup(fixture.broker, fixture.group, true);
        new Member(fixture).join("*").expectExactly(Bodies.numbered("round1", 10));
    }
}
