import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageQueue;

/** Taking a timed message back. */
final class Recalls {
    private Recalls() {}

    @Scenario
    static void aRecalledMessageIsNeverDelivered(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        SendResult recalled = fixture.send(Release.delaySeconds(fixture.message("recalled"), 4), queue);
        String id = fixture.producer().recallMessage(fixture.topic, recalled.getRecallHandle());
        Check.equal(recalled.getMsgId(), id, "the id of the recalled message");
        fixture.send(Release.delaySeconds(fixture.message("kept"), 4), queue);
        Check.equal(List.of("kept"), Bodies.texts(fixture.readOnceItHolds(1, queue)), "bodies");
    }

    @Scenario
    static void aDeliveredMessageCannotBeRecalled(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        String handle = fixture.send(Release.delayMillis(fixture.message("gone"), 100), queue).getRecallHandle();
        fixture.readOnceItHolds(1, queue);
        Check.refused("a late recall", () -> fixture.producer().recallMessage(fixture.topic, handle), Code.ERROR);
    }
}
