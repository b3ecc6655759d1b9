import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageQueue;

/** Request and reply. */
final class Replies {
    private Replies() {}

    @Scenario
    static void eachReplyReachesTheProducerThatAsked(Fixture fixture) throws Exception {
        fixture.createTopic(1);
        Member responder = new Member(fixture).join("*");
        var replies = new HashMap<String, Future<Message>>();
        for (String text : Bodies.numbered("question", 3)) {
            var requester = new DefaultMQProducer(fixture.group);
            fixture.adopt(requester, requester::shutdown);
            requester.start();
            var reply = new FutureTask<>(() -> requester.request(fixture.message(text), Check.PATIENCE.toMillis()));
            new Thread(reply).start();
            replies.put(text, reply);
        }
        responder.expectExactly(List.copyOf(replies.keySet()));
        for (Member.Delivery request : responder.deliveries()) {
            fixture.producer().send(answer(request.message()));
        }
        for (var reply : replies.entrySet()) {
            Check.equal("answer to " + reply.getKey(), Bodies.text(reply.getValue().get()), "the reply");
        }
    }

    @Scenario
    static void aReplyToNobodyIsRefused(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        Message request = fixture.message("question");
        MessageAccessor.putProperty(request, "CORRELATION_ID", "1");
        MessageAccessor.putProperty(request, "REPLY_TO_CLIENT", "a-client-that-left");
        MessageAccessor.putProperty(request, "TTL", "3000");
        fixture.send(request, queue);
        Message reply = answer(fixture.read(queue).get(0));
        Check.refused("the reply", () -> fixture.producer().send(reply), Code.ERROR);
    }

    static Message answer(Message request) throws Exception {
        String text = "answer to " + Bodies.text(request);
        return MessageUtil.createReplyMessage(request, text.getBytes(StandardCharsets.UTF_8));
    }
}
