import java.time.Duration;
import java.util.List;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.common.message.MessageQueue;

/** What survives when the broker stops. These run one at a time. */
final class Restarts {
    /** Four times the half second within which the broker writes a commit that it does not answer. */
    private static final Duration COMMIT_WRITE_TIME = Duration.ofSeconds(2);
    /** Well within {@link Check#PATIENCE}, and no longer than the 30 s for which a lost pull is awaited anyway. */
    private static final Duration LOST_CALL_TIME = Duration.ofSeconds(15);

    private Restarts() {}

    @Scenario
    static void acknowledgedMessagesSurviveKills(Fixture fixture) throws Exception {
        var load = new Load(fixture, fixture.createTopic(8));
        // Each round appends to a recovered log, and checks the earlier rounds again.
        for (String start : List.of("start", "start with other cores", "start")) {
            load.interruptWith("kill");
            restart(fixture, start);
            load.verify();
        }
    }

    @Scenario
    static void acknowledgedMessagesSurviveSigterm(Fixture fixture) throws Exception {
        var load = new Load(fixture, fixture.createTopic(8));
        load.interruptWith("terminate");
        restart(fixture, "start");
        load.verify();
    }

    @Scenario
    static void consumerOffsetsSurviveSigtermAndAKill(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        Offsets.consumeRound(fixture, queues, 1);
        Driver.ask("terminate");
        restart(fixture, "start");

        Offsets.consumeRound(fixture, queues, 2);
        Thread.sleep(COMMIT_WRITE_TIME.toMillis());
        Driver.ask("kill");
        restart(fixture, "start with other cores");
        Offsets.consumeRound(fixture, queues, 3);
    }

    @Scenario
    static void anAnsweredCommitSurvivesAnImmediateKill(Fixture fixture) throws Exception {
        List<MessageQueue> queues = fixture.createTopic(4);
        fixture.deal("committed", 20, queues);
        fixture.configureGroup(fixture.group, true);
        for (MessageQueue queue : queues) {
            fixture.admin().updateConsumeOffset(fixture.broker, fixture.group, queue, 1 + queue.getQueueId());
        }
        Driver.ask("kill");
        restart(fixture, "start");
        for (MessageQueue queue : queues) {
            Check.equal(1L + queue.getQueueId(), Offsets.committed(fixture, queue), "the offset in " + queue);
        }
    }

    @Scenario
    static void aDeletedTopicsMessagesStayGoneAfterAKill(Fixture fixture) throws Exception {
        fixture.deal("deleted", 20, fixture.createTopic(4));
        fixture.deleteTopic();
        List<MessageQueue> queues = fixture.createTopic(1);
        List<String> texts = fixture.deal("kept", 2, queues);
        Driver.ask("kill");
        restart(fixture, "start");
        Check.equal(List.of(1, 1, Fixture.READ_WRITE), fixture.route(), "the route");
        Check.equal(texts, Bodies.texts(fixture.read(queues.get(0))), "bodies");
    }

    /**
     * For a client that runs on through a kill, and so must introduce itself to the new broker. 4.9 waits its whole
     * time-out for a heartbeat that the kill left unanswered, and sends no other meanwhile.
     */
    static void prepareToOutlast(ClientConfig client) {
        client.setHeartbeatBrokerInterval(500);
        client.setMqClientApiTimeout((int) LOST_CALL_TIME.toMillis());
    }

    static void restart(Fixture fixture, String start) throws Exception {
        // While the broker is down, so that a departing client cannot repair what was lost.
        fixture.disconnect();
        Driver.ask(start);
    }
}
