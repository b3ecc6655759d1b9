import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Finding out what became of a message. */
final class Tracing {
    private Tracing() {}

    @Scenario
    static void sendingAndConsumingLeaveATrace(Fixture fixture) throws Exception {
        leaveTrace(fixture);
    }

    /** Returns the id of a message whose whole trace has been stored. */
    static String leaveTrace(Fixture fixture) throws Exception {
        fixture.createTopic(1);
        // First, because 5.x begins to consume before it begins to trace.
        new Member(fixture, new DefaultMQPushConsumer(fixture.group, true, null)).join("*");
        var producer = new DefaultMQProducer(fixture.group, true, null);
        fixture.adopt(producer, producer::shutdown);
        producer.start();
        String id = producer.send(fixture.message("traced"), Check.PATIENCE.toMillis()).getMsgId();

        expectTrace(fixture, id);
        return id;
    }

    static void expectTrace(Fixture fixture, String id) throws Exception {
        List<MessageQueue> queues = fixture.awaitQueues("RMQ_SYS_TRACE_TOPIC");
        Check.eventually(Set.of("Pub", "SubBefore", "SubAfter"), () -> steps(fixture, queues, id), "steps traced");
    }

    @Scenario
    static void anOffsetIdFindsItsMessage(Fixture fixture) throws Exception {
        // Every queue, so that some are on another core than the connection.
        for (MessageQueue queue : fixture.createTopic(4)) {
            for (String text : Bodies.numbered("queue" + queue.getQueueId(), 2)) {
                SendResult sent = fixture.send(fixture.message(text), queue);
                MessageExt found = fixture.admin().viewMessage(fixture.topic, sent.getOffsetMsgId());
                Check.equal(
                        List.of(text, sent.getMsgId(), queue.getQueueId(), sent.getQueueOffset()),
                        List.of(Bodies.text(found), found.getMsgId(), found.getQueueId(), found.getQueueOffset()),
                        "the message found");
            }
        }
    }

    /** A trace holds entries that end in U+0002, whose fields end in U+0001. The first names the step. */
    private static Set<String> steps(Fixture fixture, List<MessageQueue> queues, String id) throws Exception {
        var steps = new HashSet<String>();
        for (MessageQueue queue : queues) {
            for (String trace : Bodies.texts(fixture.read(queue))) {
                Stream.of(trace.split("\2"))
                        .filter(entry -> entry.contains(id))
                        .forEach(entry -> steps.add(entry.split("\1")[0]));
            }
        }
        return steps;
    }
}
