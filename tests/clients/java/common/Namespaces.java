import java.util.HashMap;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

/** Clients that put a namespace before their topics and groups. */
final class Namespaces {
    private Namespaces() {}

    @Scenario
    static void namespacesKeepMessagesAndRetriesApart(Fixture fixture) throws Exception {
        var members = new HashMap<String, Member>();
        for (String namespace : List.of("east", "west")) {
            fixture.createQueue(namespace + "%" + fixture.topic);
            fixture.createQueue("%RETRY%" + namespace + "%" + fixture.group);
            Member member = new Member(fixture).failing(message -> message.getReconsumeTimes() == 0);
            member.consumer.setNamespace(namespace);
            members.put(namespace, member.join("*"));

            var producer = new DefaultMQProducer(fixture.group);
            fixture.adopt(producer, producer::shutdown);
            producer.setNamespace(namespace);
            producer.start();
            producer.send(fixture.message(namespace), Check.PATIENCE.toMillis());
        }
        for (var member : members.entrySet()) {
            member.getValue().expectAttempts(member.getKey() + " 0", member.getKey() + " 1");
            Check.equal(fixture.topic, member.getValue().deliveries().get(1).message().getTopic(), "the topic");
        }
    }
}
