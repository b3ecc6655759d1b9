import java.util.List;
import org.apache.rocketmq.common.message.MessageQueue;

/** Taking timed messages back, with a kill in the middle. */
final class RecallRestarts {
    private RecallRestarts() {}

    @Scenario
    static void recallsAndTheirHandlesOutlastAKill(Fixture fixture) throws Exception {
        MessageQueue queue = fixture.createTopic(1).get(0);
        String before = fixture.send(Release.delaySeconds(fixture.message("before"), 600), queue).getRecallHandle();
        String after = fixture.send(Release.delaySeconds(fixture.message("after"), 600), queue).getRecallHandle();
        fixture.producer().recallMessage(fixture.topic, before);
        Driver.ask("kill");
        Restarts.restart(fixture, "start with other cores");

        fixture.producer().recallMessage(fixture.topic, after);
        for (String handle : List.of(before, after)) {
            Check.refused("a second recall", () -> fixture.producer().recallMessage(fixture.topic, handle), Code.ERROR);
        }
    }
}
