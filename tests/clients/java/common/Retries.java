import java.util.Arrays;
import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Messages that a concurrent consumer fails. */
final class Retries {
    private static final long RETRY_DELAY_MS = 1000;

    private Retries() {}

    @Scenario
    static void aFailedMessageComesBackLaterWithoutHoldingUpOthers(Fixture fixture) throws Exception {
        fixture.deal("job", 2, fixture.createTopic(1));
        createRetryTopic(fixture);
        var member = new Member(fixture);
        member.failing(message -> Bodies.text(message).equals("job-0") && message.getReconsumeTimes() < 2);
        member.join("*").expectAttempts("job-0 0", "job-1 0", "job-0 1", "job-0 2");
        List<Member.Delivery> deliveries = member.deliveries();
        Check.that(deliveries.get(2).wallMs() - deliveries.get(0).wallMs() >= RETRY_DELAY_MS, "a retry waits");
        Check.that(deliveries.get(3).wallMs() - deliveries.get(2).wallMs() >= RETRY_DELAY_MS, "the next waits too");
        Check.equal(2L, fixture.admin().maxOffset(retryQueue(fixture)), "retries that went through the broker");
    }

    @Scenario
    static void aMessageThatAlwaysFailsBecomesADeadLetter(Fixture fixture) throws Exception {
        failToTheEnd(fixture, Bodies.noise(1, 100));
    }

    @Scenario
    static void aBodyNearTheLimitIsRetriedAndBecomesADeadLetter(Fixture fixture) throws Exception {
        // Leaves room for what the client's compression adds to noise.
        failToTheEnd(fixture, Bodies.noise(2, (4 << 20) - 2048));
    }

    /** A client that starts before its retry topic exists takes up to 50 s to find it. */
    static void createRetryTopic(Fixture fixture) throws Exception {
        fixture.createQueue("%RETRY%" + fixture.group);
    }

    static MessageQueue retryQueue(Fixture fixture) throws Exception {
        return fixture.awaitQueues("%RETRY%" + fixture.group).get(0);
    }

    /** Waits for the group's only dead letter. */
    static MessageExt deadLetter(Fixture fixture) throws Exception {
        return fixture.readOnceItHolds(1, fixture.awaitQueues("%DLQ%" + fixture.group).get(0)).get(0);
    }

    private static void failToTheEnd(Fixture fixture, byte[] body) throws Exception {
        SendResult sent = fixture.send(new Message(fixture.topic, "tag", "key", body), fixture.createTopic(1).get(0));
        createRetryTopic(fixture);
        Member member = new Member(fixture).failing(message -> true);
        member.consumer.setMaxReconsumeTimes(2);
        member.join("tag");

        MessageExt dead = deadLetter(fixture);
        expectSame(sent, body, dead);
        Check.equal(3, dead.getReconsumeTimes(), "the dead letter's failures");
        Check.equal(fixture.topic, dead.getProperty("RETRY_TOPIC"), "the dead letter's first topic");
        // A client that is refused and resends by itself puts the unique id here instead.
        Check.equal(sent.getOffsetMsgId(), dead.getProperty("ORIGIN_MESSAGE_ID"), "the dead letter's first id");
        Check.equal(List.of(0, 1, 2), member.deliveries().stream().map(Member.Delivery::retries).toList(), "retries");
        for (Member.Delivery delivery : member.deliveries()) {
            expectSame(sent, body, delivery.message());
            Check.equal(fixture.topic, delivery.message().getTopic(), "the topic");
        }
    }

    private static void expectSame(SendResult sent, byte[] body, MessageExt copy) {
        Check.equal(sent.getMsgId(), copy.getMsgId(), "the unique id");
        Check.equal(List.of("tag", "key"), List.of(copy.getTags(), copy.getKeys()), "the tag and key");
        Check.that(Arrays.equals(body, copy.getBody()), "the body is intact");
    }
}
