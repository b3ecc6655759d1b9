import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Each way to send, and what a reader then finds. */
final class Sending {
    private static final int BODY_LIMIT_BYTES = 4 << 20;

    private Sending() {}

    @Scenario
    static void syncSendsAreStoredWhereTheReplySays(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        int perQueue = 40;
        for (MessageQueue queue : queues) {
            List<String> texts = Bodies.numbered("queue" + queue.getQueueId(), perQueue);
            var replies = new ArrayList<SendResult>();
            for (String text : texts) {
                replies.add(fixture.send(fixture.message(text), queue));
            }
            List<MessageExt> stored = fixture.read(queue);
            Check.equal(texts, Bodies.texts(stored), "bodies");
            for (int offset = 0; offset < perQueue; offset++) {
                SendResult reply = replies.get(offset);
                Check.equal(queue, reply.getMessageQueue(), "the reply's queue");
                Check.equal((long) offset, reply.getQueueOffset(), "the reply's offset");
                Check.equal(reply.getMsgId(), stored.get(offset).getMsgId(), "the unique id");
                Check.equal(reply.getOffsetMsgId(), offsetId(stored.get(offset)), "the offset id");
                Check.equal("/" + fixture.broker, stored.get(offset).getStoreHost().toString(), "the store host");
            }
        }
    }

    @Scenario
    static void asyncSendsEachGetTheirOwnOffset(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        List<String> texts = Bodies.numbered("async", 400);
        var replies = new ArrayList<CompletableFuture<SendResult>>();
        for (String text : texts) {
            replies.add(sendAsync(fixture.producer(), fixture.message(text), queues.get(replies.size() % 4)));
        }
        CompletableFuture.allOf(replies.toArray(CompletableFuture<?>[]::new))
                .get(Check.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        for (MessageQueue queue : queues) {
            List<String> stored = Bodies.texts(fixture.read(queue));
            Check.equal(texts.size() / 4, stored.size(), "messages in " + queue);
            for (int index = queue.getQueueId(); index < texts.size(); index += 4) {
                SendResult reply = replies.get(index).get();
                Check.equal(SendStatus.SEND_OK, reply.getSendStatus(), "the send's status");
                Check.equal(texts.get(index), stored.get((int) reply.getQueueOffset()), "the body at " + reply);
            }
        }
    }

    @Scenario
    static void oneWaySendsAreStoredInOrder(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        List<String> texts = Bodies.numbered("one-way", 100);
        for (String text : texts) {
            fixture.producer().sendOneway(fixture.message(text), queue);
        }
        Check.equal(texts, Bodies.texts(fixture.readOnceItHolds(texts.size(), queue)), "bodies");
    }

    @Scenario
    static void batchMembersTakeConsecutiveOffsets(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(2).get(1);
        fixture.send(fixture.message("before"), queue);
        List<String> tags = Bodies.numbered("member", 50);
        SendResult reply = fixture.producer().send(tags.stream().map(fixture::tagged).toList(), queue);
        Check.equal(1L, reply.getQueueOffset(), "the batch's first offset");
        Check.equal(51L, fixture.send(fixture.message("after"), queue).getQueueOffset(), "the next offset");

        List<MessageExt> members = fixture.read(queue).subList(1, 51);
        Check.equal(tags, Bodies.texts(members), "bodies");
        Check.equal(tags, members.stream().map(Message::getTags).toList(), "tags");
        List<String> offsetIds = members.stream().map(Sending::offsetId).distinct().toList();
        Check.equal(List.of(reply.getOffsetMsgId().split(",")), offsetIds, "offset ids");
        List<String> uniqueIds = members.stream().map(MessageExt::getMsgId).toList();
        Check.equal(List.of(reply.getMsgId().split(",")), uniqueIds, "unique ids");
    }

    @Scenario
    static void theVipPortTakesSends(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var producer = new DefaultMQProducer(fixture.group);
        fixture.adopt(producer, producer::shutdown);
        producer.setVipChannelEnabled(true);
        producer.start();
        SendResult reply = producer.send(fixture.message("vip"), queue, Check.PATIENCE.toMillis());
        Check.equal(1L, producer.maxOffset(queue), "the queue's end, asked on the VIP port");

        List<MessageExt> stored = fixture.read(queue);
        Check.equal(List.of("vip"), Bodies.texts(stored), "bodies");
        Check.equal(reply.getOffsetMsgId(), offsetId(stored.get(0)), "the offset id");
    }

    @Scenario
    static void aCompressedBodyIsStoredCompressed(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        String text = "squeeze ".repeat(10_000);
        fixture.send(fixture.message(text), queue);
        MessageExt stored = fixture.read(queue).get(0);
        Check.that(text.equals(Bodies.text(stored)), "the body is intact");
        Check.that(stored.getStoreSize() < text.length() / 10, "the record is far smaller than the body");
    }

    @Scenario
    static void aBodyNearTheLimitIsIntact(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        // The margin is for compression, which makes noise a little longer.
        byte[] body = Bodies.noise(1, BODY_LIMIT_BYTES - 4096);
        fixture.send(fixture.message("before"), queue);
        fixture.send(new Message(fixture.topic, body), queue);
        fixture.send(fixture.message("after"), queue);
        List<MessageExt> stored = fixture.read(queue);
        Check.that(Arrays.equals(body, stored.get(1).getBody()), "the body is intact");
        Check.equal("after", Bodies.text(stored.get(2)), "the following body");
    }

    @Scenario
    static void awkwardTextInPropertiesIsIntact(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        String tag = "订单\"é\\🚀";
        String keys = "ключ \"quoted\" back\\slash";
        Map<String, String> properties = Map.of(
                "名前", "値 🚀",
                "json", "{\"path\":\"C:\\\\new\\u0041/\"}",
                "spacing", "a\tb\r\nc\u2028d",
                "ends\"with", "\\");
        var messages = new ArrayList<Message>();
        for (int copy = 0; copy < 3; copy++) {
            Message message = fixture.tagged(tag);
            message.setKeys(keys);
            message.setFlag(-7);
            properties.forEach(message::putUserProperty);
            messages.add(message);
        }
        // A single send carries its properties in the header, and a batch in the body.
        fixture.send(messages.get(0), queue);
        fixture.producer().send(messages.subList(1, 3), queue);

        List<MessageExt> stored = fixture.read(queue);
        Check.equal(List.of(tag, tag, tag), Bodies.texts(stored), "bodies");
        for (MessageExt message : stored) {
            Check.equal(tag, message.getTags(), "the tag");
            Check.equal(keys, message.getKeys(), "the keys");
            Check.equal(-7, message.getFlag(), "the flag");
            properties.forEach((name, value) -> Check.equal(value, message.getUserProperty(name), name));
        }
    }

    static CompletableFuture<SendResult> sendAsync(DefaultMQProducer producer, Message message, MessageQueue queue)
            throws Exception {
        var reply = new CompletableFuture<SendResult>();
        producer.send(message, queue, new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                reply.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                reply.completeExceptionally(failure);
            }
        });
        return reply;
    }

    /** The id that the client rebuilds from the record's store host and commit-log offset. */
    static String offsetId(MessageExt message) {
        return ((MessageClientExt) message).getOffsetMsgId();
    }
}
