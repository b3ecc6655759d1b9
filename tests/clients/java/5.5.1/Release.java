import java.util.List;
import java.util.Set;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** What the 5.x client spells differently from 4.9. */
final class Release {
    static final MessageModel BROADCASTING = MessageModel.BROADCASTING;
    /** Scenarios for what only this release has, by suite. */
    static final List<Class<?>> FEATURES = List.of(Recalls.class, Popping.class);
    static final List<Class<?>> RESTARTS = List.of(PopRestarts.class, RecallRestarts.class, Repeats.class);

    static SubscriptionGroupConfig newGroupConfig() {
        return new SubscriptionGroupConfig();
    }

    static void deleteRoute(DefaultMQAdminExt admin, String cluster, String topic) throws Exception {
        admin.deleteTopicInNameServer(Set.of(admin.getNamesrvAddr()), cluster, topic);
    }

    static Message deliverAt(Message message, long wallMs) {
        message.setDeliverTimeMs(wallMs);
        return message;
    }

    static Message delayMillis(Message message, long millis) {
        message.setDelayTimeMs(millis);
        return message;
    }

    static Message delaySeconds(Message message, long seconds) {
        message.setDelayTimeSec(seconds);
        return message;
    }
}
