import java.util.Set;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** What the 5.x client spells differently from 4.9. */
final class Release {
    static final MessageModel BROADCASTING = MessageModel.BROADCASTING;

    static SubscriptionGroupConfig newGroupConfig() {
        return new SubscriptionGroupConfig();
    }

    static void deleteRoute(DefaultMQAdminExt admin, String cluster, String topic) throws Exception {
        admin.deleteTopicInNameServer(Set.of(admin.getNamesrvAddr()), cluster, topic);
    }
}
