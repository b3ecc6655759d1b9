import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** SQL92 filters, which clients leave wholly to the broker. */
final class Selectors {
    static final MessageSelector SELECTOR =
            MessageSelector.bySql("TAGS IN ('red', '绿色') AND (size BETWEEN 2 AND 3 OR size IS NULL)");
    private static final MessageSelector MALFORMED = MessageSelector.bySql("size > AND");

    private Selectors() {}

    @Scenario
    static void aPushConsumerGetsWhatItsSelectorMatches(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var wanted = new ArrayList<>(sendAssortment(fixture, queue));
        Member member = new Member(fixture).join(SELECTOR);
        member.expectExactly(wanted);
        wanted.addAll(sendAssortment(fixture, queue));
        member.expectExactly(wanted);
    }

    @Scenario
    static void aLitePullConsumerGetsWhatItsSelectorMatches(Fixture fixture) throws Exception {
        List<String> wanted = sendAssortment(fixture, fixture.createTopic(1).get(0));
        DefaultLitePullConsumer consumer = startLite(fixture, SELECTOR);
        var polled = new ArrayList<String>();
        Check.eventually(wanted, () -> {
            polled.addAll(Bodies.texts(consumer.poll(100)));
            return polled;
        }, "messages polled");
    }

    @Scenario
    static void aMalformedSelectorFailsAtTheStart(Fixture fixture) throws Exception {
        fixture.createTopic(1);
        Check.refused("a push consumer", () -> new Member(fixture).join(MALFORMED), Code.BAD_EXPRESSION);
        Check.refused("a lite pull consumer", () -> startLite(fixture, MALFORMED), Code.BAD_EXPRESSION);
    }

    /** Returns the texts that match. The last message is one of them, so nothing can come after. */
    static List<String> sendAssortment(Fixture fixture, MessageQueue queue) throws Exception {
        for (String tag : List.of("blue", "red", "绿色")) {
            for (int size = 1; size <= 4; size++) {
                Message message = fixture.message(tag + size);
                message.setTags(tag);
                message.putUserProperty("size", Integer.toString(size));
                fixture.send(message, queue);
            }
            fixture.send(fixture.tagged(tag), queue);
        }
        return List.of("red2", "red3", "red", "绿色2", "绿色3", "绿色");
    }

    private static DefaultLitePullConsumer startLite(Fixture fixture, MessageSelector selector) throws Exception {
        var consumer = new DefaultLitePullConsumer(fixture.group);
        fixture.adopt(consumer, consumer::shutdown);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(fixture.topic, selector);
        consumer.start();
        return consumer;
    }
}
