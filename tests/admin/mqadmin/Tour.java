import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs each of mqadmin's commands from its real entry point, in one JVM because starting one takes seconds. */
final class Tour {
    private static final String CLUSTER = " -c DefaultCluster";

    private Tour() {}

    public static void main(String[] arguments) {
        try {
            tour(arguments[0], arguments[1]);
            System.out.println("the tour is over");
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void tour(String broker, String rootSecret) throws Exception {
        String at = " -b " + broker;
        warmUp();
        mqadmin("updateTopic -t orders -r 2 -w 2 -a +retention.ms=7200000" + CLUSTER, "success");
        mqadmin("updateSubGroup -g billing -r 3" + CLUSTER, "success");
        mqadmin("clusterList", "DefaultCluster", "broker-a", "Kerolox_", "true");
        mqadmin("topicList", "orders");
        mqadmin("topicRoute -t orders", broker, "\"writeQueueNums\":2");

        mqadmin("createUser -u shop -p first-secret" + at, "success");
        mqadmin("updateUser -u shop -p second-secret" + at, "success");
        mqadmin("createAcl -s User:shop -r Topic:orders,Topic:spare -a Pub -d Allow" + at, "success");
        mqadmin("updateAcl -s User:shop -r Topic:orders,Group:billing -a Pub,Sub -i 127.0.0.0/8 -d Allow" + at, "success");
        mqadmin("deleteAcl -s User:shop -r Topic:spare" + at, "success");
        check(!mqadmin("getUser -u shop" + at, "shop", "Normal", "enable").contains("secret"), "a password is shown");
        mqadmin("listUser" + at, "shop", "root", "Super");
        check(!mqadmin("getAcl -s User:shop" + at, "Group:billing", "Pub", "127.0.0.0/8").contains("spare"), "a rule stays");
        mqadmin("listAcl" + at, "User:shop", "Topic:orders", "Allow");

        RPCHook shop = new AclClientRPCHook(new SessionCredentials("shop", "second-secret"));
        BlockingQueue<String> received = new LinkedBlockingQueue<>();
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("billing", shop);
        consumer.subscribe("orders", "paid || shipped");
        consumer.setPersistConsumerOffsetInterval(100);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            messages.forEach(message -> received.add(message.getMsgId()));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        DefaultMQProducer producer = new DefaultMQProducer("till", shop);
        producer.setSendMsgTimeout(30_000);
        producer.start();
        SendResult sent = producer.send(order("orders"));
        check(sent.getMsgId().equals(received.poll(60, TimeUnit.SECONDS)), "the message is not consumed");
        checkRefused(producer, "spare");
        producer.getDefaultMQProducerImpl().getMqClientFactory().sendHeartbeatToAllBrokerWithLock();
        String id = sent.getMsgId();
        int queue = sent.getMessageQueue().getQueueId();

        mqadmin("topicStatus -t orders", "broker-a", "#Max Offset", " 20");
        mqadmin("consumerConnection -g billing", consumer.buildMQClientId(), "JAVA", "V5_5_1", "paid || shipped", "CONSUME_PASSIVELY");
        mqadmin("producerConnection -g till -t orders", producer.buildMQClientId(), "JAVA");
        mqadmin("consumerStatus -g billing -i " + consumer.buildMQClientId(), "#Consumer Properties#", "paid || shipped");
        mqadmin("brokerStatus" + at, "putTps", "msgPutTotalTodayNow             : 1");
        mqadmin("queryMsgByKey -t orders -k order-1", id);
        mqadmin("queryMsgByUniqueKey -t orders -i " + id, "order-1", "consumerGroup=billing");
        mqadmin("queryMsgByOffset -t orders -b broker-a -o 0 -i " + queue, id);
        mqadmin("queryMsgById -t orders -g billing -d " + consumer.buildMQClientId() + " -i " + sent.getOffsetMsgId(), "CR_SUCCESS");
        check(id.equals(received.poll(60, TimeUnit.SECONDS)), "the message is not consumed directly");
        consumer.getOffsetStore().persist(sent.getMessageQueue());
        mqadmin("queryMsgById -t orders -i " + sent.getOffsetMsgId(), id, "trackType=CONSUMED");
        mqadmin("consumerProgress -g billing", "%RETRY%billing", "Consume Diff Total: 0");
        mqadmin("brokerConsumeStats" + at, "billing", "Diff Total: 0");
        Dashboard.visit(new DefaultMQAdminExt(new AclClientRPCHook(new SessionCredentials("root", rootSecret))), broker, sent, consumer.buildMQClientId());

        mqadmin("resetOffsetByTime -g billing -t orders -s 1000", "broker-a");
        check(id.equals(received.poll(60, TimeUnit.SECONDS)), "a running consumer is not moved");
        consumer.shutdown();
        mqadmin("resetOffsetByTime -g billing -t orders -s 1000", "broker-a");
        mqadmin("consumerProgress -g billing", "Consume Diff Total: 1");

        mqadmin("updateTopic -t features -r 1 -w 1" + CLUSTER, "success");
        mqadmin("createAcl -s User:shop -r Topic:features,Group:features-* -a Pub,Sub -d Allow" + at, "success");
        mqadmin("createAcl -s User:shop -r Topic:DefaultCluster_REPLY_TOPIC -a Pub -d Allow" + at, "success");
        mqadmin("setConsumeMode -t features -g features-pop -m POP" + CLUSTER, "success");
        Features.use(shop);

        mqadmin("updateBrokerConfig -k fileReservedTime -v 48" + at, "success");
        mqadmin("getBrokerConfig" + at, "fileReservedTime", "=  48", "SYNC_FLUSH");
        mqadmin("exportMetadata -f export" + CLUSTER, "success");
        String exported = Files.readString(Path.of("export/metadata.json")).replaceAll("\\s", "");
        check(exported.contains("\"retention.ms\":\"7200000\"") && exported.contains("\"retryMaxTimes\":3"), exported);
        // Before the topic is closed, or a poll for routes could leave the producer nowhere to send.
        mqadmin("deleteUser -u shop" + at, "success");
        checkRefused(producer, "orders");
        mqadmin("updateTopicPerm -t orders -p 4" + CLUSTER, "from 6 to 4");
        mqadmin("updateTopicPerm -t orders -p 6" + CLUSTER, "from 4 to 6");
        mqadmin("wipeWritePerm -b broker-a", "OK");
        mqadmin("topicRoute -t orders", "\"perm\":4");
        mqadmin("deleteSubGroup -g billing" + CLUSTER, "success");
        mqadmin("deleteTopic -t orders" + CLUSTER, "from NameServer success");
        String left = mqadmin("topicList", "TBW102");
        check(!left.contains("orders") && !left.contains("billing"), left);
    }

    /** On a busy machine, a cold JVM's first handshake can outlast mqadmin's 5 s. */
    private static void warmUp() {
        for (int attempt = 0; attempt < 10; attempt++) {
            try {
                mqadmin("clusterList", "Kerolox_");
                return;
            } catch (AssertionError slow) {
                // The tour runs the same command, and reports a failure that lasts.
            }
        }
    }

    private static Message order(String topic) {
        return new Message(topic, "paid", "order-1", "2 lamps".getBytes(StandardCharsets.UTF_8));
    }

    private static void checkRefused(DefaultMQProducer producer, String topic) {
        try {
            producer.send(order(topic));
        } catch (Exception refusal) {
            check(String.valueOf(refusal.getCause()).contains("CODE: 16"), refusal + " " + refusal.getCause());
            return;
        }
        check(false, "a send to " + topic + " is taken");
    }

    /** It reports a failure only by what it prints. */
    private static String mqadmin(String command, String... expected) {
        PrintStream out = System.out;
        PrintStream err = System.err;
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        System.setOut(new PrintStream(bytes, true, StandardCharsets.UTF_8));
        System.setErr(System.out);
        MQAdminStartup.main(command.split(" "));
        System.setOut(out);
        System.setErr(err);
        String printed = bytes.toString(StandardCharsets.UTF_8);
        out.println("$ mqadmin " + command + "\n" + printed);
        check(!printed.contains("\tat org.") && List.of(expected).stream().allMatch(printed::contains), command);
        return printed;
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }
}
