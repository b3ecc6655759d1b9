import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Looking messages up by key and by id. */
final class Finding {
    private Finding() {}

    @Scenario
    static void messagesAreFoundBeforeAndAfterAKill(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        // "Aa" and "BB" have the same Java hash.
        SendResult placed = fixture.send(keyed(fixture, "placed", "Aa", "订单"), queues.get(0));
        fixture.send(keyed(fixture, "other", "BB"), queues.get(1));
        fixture.send(keyed(fixture, "paid", "Aa"), queues.get(3));
        expectFound(fixture, placed);

        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");
        expectFound(fixture, placed);
    }

    private static void expectFound(Fixture fixture, SendResult placed) throws Exception {
        Check.equal(List.of("paid", "placed"), textsWithKey(fixture, "Aa"), "messages with a shared key");
        Check.equal(List.of("placed"), textsWithKey(fixture, "订单"), "messages with a second key");
        for (String id : List.of(placed.getMsgId(), placed.getOffsetMsgId())) {
            MessageExt found = fixture.producer().viewMessage(fixture.topic, id);
            Check.equal("placed", Bodies.text(found), "the message with id " + id);
        }
        Check.refused(
                "a query of an earlier time",
                () -> fixture.producer().queryMessage(fixture.topic, "Aa", 32, 0, 1000),
                Code.NO_MESSAGE);
    }

    private static List<String> textsWithKey(Fixture fixture, String key) throws Exception {
        var found = fixture.producer().queryMessage(fixture.topic, key, 32, 0, Long.MAX_VALUE);
        return Bodies.sorted(Bodies.texts(found.getMessageList()));
    }

    private static Message keyed(Fixture fixture, String text, String... keys) {
        Message message = fixture.message(text);
        message.setKeys(List.of(keys));
        return message;
    }
}
