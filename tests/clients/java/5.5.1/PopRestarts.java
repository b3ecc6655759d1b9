import java.time.Duration;
import java.util.List;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** What a kill does to popped messages. */
final class PopRestarts {
    private PopRestarts() {}

    @Scenario
    static void onlyUnacknowledgedPopsComeBackAfterAKill(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(1);
        List<String> texts = fixture.deal("job", 6, queues);
        var popper = new Popper(fixture, queues.get(0), false);
        List<MessageExt> popped = popper.pop(6, Duration.ofSeconds(1));
        Check.equal(texts, Bodies.texts(popped), "the first pop");
        for (int index : List.of(0, 2, 3, 5)) {
            popper.acknowledge(popped.get(index));
        }
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");

        Check.equal(List.of("job-1", "job-4"), Bodies.texts(popper.pop(6, Check.PATIENCE)), "the second pop");
        popper.expectNothing();
    }
}
