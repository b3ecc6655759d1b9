import java.util.List;
import java.util.Set;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.common.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** What the 4.9 client spells differently from 5.x. */
final class Release {
    static final MessageModel BROADCASTING = MessageModel.BROADCASTING;
    /** Scenarios for what only this release has, by suite. */
    static final List<Class<?>> FEATURES = List.of();
    static final List<Class<?>> RESTARTS = List.of();

    static SubscriptionGroupConfig newGroupConfig() {
        return new SubscriptionGroupConfig();
    }

    static void deleteRoute(DefaultMQAdminExt admin, String cluster, String topic) throws Exception {
        admin.deleteTopicInNameServer(Set.of(admin.getNamesrvAddr()), topic, cluster);
    }

    static Message deliverAt(Message message, long wallMs) {
        message.putUserProperty("TIMER_DELIVER_MS", Long.toString(wallMs));
        return message;
    }

    static Message delayMillis(Message message, long millis) {
        message.putUserProperty("TIMER_DELAY_MS", Long.toString(millis));
        return message;
    }

    static Message delaySeconds(Message message, long seconds) {
        message.putUserProperty("TIMER_DELAY_SEC", Long.toString(seconds));
        return message;
    }
}
