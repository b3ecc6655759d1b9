import java.util.Set;
import org.apache.rocketmq.common.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.common.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** What the 4.9 client spells differently from 5.x. */
final class Release {
    static final MessageModel BROADCASTING = MessageModel.BROADCASTING;

    static SubscriptionGroupConfig newGroupConfig() {
        return new SubscriptionGroupConfig();
    }

    static void deleteRoute(DefaultMQAdminExt admin, String cluster, String topic) throws Exception {
        admin.deleteTopicInNameServer(Set.of(admin.getNamesrvAddr()), topic, cluster);
    }
}
