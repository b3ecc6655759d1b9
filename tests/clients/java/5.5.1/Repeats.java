import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Topics that store a repeated message once. Only 5.x can set a topic's attributes. */
final class Repeats {
    private Repeats() {}

    @Scenario
    static void aResendGetsTheFirstResultBeforeAndAfterAKill(Fixture fixture) throws Exception {
        var config = new TopicConfig(fixture.topic, 2, 2, Fixture.READ_WRITE);
        config.setAttributes(Map.of("+dedup.window.seconds", "600"));
        fixture.admin().createAndUpdateTopicConfig(fixture.broker, config);
        List<MessageQueue> queues = fixture.awaitRoute(2, Fixture.READ_WRITE);
        // The client gives a message its unique id once, so sending it again is a resend.
        Message payment = fixture.message("payment");
        SendResult first = fixture.send(payment, queues.get(0));
        Check.equal(first.getOffsetMsgId(), fixture.send(payment, queues.get(1)).getOffsetMsgId(), "a resend's id");

        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");
        Check.equal(first.getOffsetMsgId(), fixture.send(payment, queues.get(1)).getOffsetMsgId(), "a resend's id");
        fixture.send(fixture.message("another"), queues.get(1));
        Check.equal(List.of("payment"), Bodies.texts(fixture.read(queues.get(0))), "the first queue");
        Check.equal(List.of("another"), Bodies.texts(fixture.read(queues.get(1))), "the second queue");
    }
}
