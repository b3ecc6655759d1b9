import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The calls behind RocketMQ Dashboard's pages that no command in the tour makes, on the VIP port as it does. */
final class Dashboard {
    private Dashboard() {}

    static void visit(DefaultMQAdminExt admin, String broker, SendResult sent, String clientId) throws Exception {
        admin.setVipChannelEnabled(true);
        admin.start();
        MessageQueue queue = sent.getMessageQueue();
        MessageExt message = admin.viewMessage("orders", sent.getMsgId());
        boolean[] facts = {
            admin.fetchBrokerRuntimeStats(broker).getTable().get("getTotalTps").split(" ").length == 3,
            admin.getAllTopicConfig(broker, 10_000).getTopicConfigTable().get("orders").getReadQueueNums() == 2,
            admin.getAllSubscriptionGroup(broker, 10_000).getSubscriptionGroupTable().containsKey("billing"),
            admin.examineSubscriptionGroupConfig(broker, "billing").getRetryMaxTimes() == 3,
            admin.examineTopicConfig(broker, "orders").getAttributes().containsKey("retention.ms"),
            admin.queryTopicConsumeByWho("orders").getGroupList().contains("billing"),
            admin.queryTopicsByConsumer("billing").getTopicList().contains("orders"),
            admin.fetchTopicsByCLuster("DefaultCluster").getTopicList().contains("orders"),
            admin.viewBrokerStatsData(broker, "TOPIC_PUT_NUMS", "orders").getStatsDay().getSum() == 1,
            admin.viewBrokerStatsData(broker, "GROUP_GET_NUMS", "orders@billing").getStatsHour().getSum() == 1,
            admin.getAllProducerInfo(broker).getData().containsKey("till"),
            admin.getConsumerRunningInfo("billing", clientId, true).getJstack().contains("Thread"),
            admin.getNameServerConfig(null).size() == 1,
            admin.messageTrackDetail(message).getFirst().getConsumerGroup().equals("billing"),
            admin.searchOffset(queue, 0) == admin.minOffset(queue) && admin.maxOffset(queue) == 1,
        };
        for (int fact = 0; fact < facts.length; fact++) {
            Tour.check(facts[fact], "the dashboard's fact " + fact);
        }
        admin.shutdown();
    }
}
