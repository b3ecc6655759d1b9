import java.util.List;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Replies, namespaces and traces, with a kill in the middle. These run one at a time. */
final class Interruptions {
    private Interruptions() {}

    @Scenario
    static void aRequestIsAnsweredAfterAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        var requester = new DefaultMQProducer(fixture.group);
        fixture.adopt(requester, requester::shutdown);
        Restarts.prepareToOutlast(requester);
        requester.start();
        var reply = new FutureTask<>(() -> requester.request(fixture.message("question"), Check.PATIENCE.toMillis()));
        new Thread(reply).start();
        Message answer = Replies.answer(fixture.readOnceItHolds(1, queue).get(0));
        Driver.ask("kill");
        Driver.ask("start");

        // The broker learns the requester's id again from its next heartbeat.
        Check.eventually(true, () -> {
            try {
                fixture.producer().send(answer);
                return true;
            } catch (MQBrokerException | MQClientException refusal) {
                return false;
            }
        }, "whether the reply is taken");
        Check.equal("answer to question", Bodies.text(reply.get()), "the reply");
    }

    @Scenario
    static void namespacesStayApartAfterAKill(Fixture fixture) throws Exception {
        List<String> namespaces = List.of("east", "west");
        for (String namespace : namespaces) {
            MessageQueue queue = fixture.createQueue(namespace + "%" + fixture.topic);
            Message message = fixture.message(namespace);
            message.setTopic(queue.getTopic());
            fixture.send(message, queue);
        }
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");

        for (String namespace : namespaces) {
            var member = new Member(fixture);
            member.consumer.setNamespace(namespace);
            member.join("*").expectExactly(List.of(namespace));
        }
    }

    @Scenario
    static void aTraceOutlastsAKill(Fixture fixture) throws Exception {
        String id = Tracing.leaveTrace(fixture);
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");
        Tracing.expectTrace(fixture, id);
    }
}
