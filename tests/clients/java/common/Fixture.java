import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** One scenario's topic, group and clients. Clients start on first use and stop with the scenario. */
final class Fixture {
    static final int READ_WRITE = PermName.PERM_READ | PermName.PERM_WRITE;
    private static final AtomicInteger INSTANCES = new AtomicInteger();

    final String topic;
    final String group;
    /** The group of {@link #puller()}, kept apart so that it takes no queues from {@link #group}. */
    final String pullerGroup;
    final String broker;
    private final String nameServer;
    private final Deque<Runnable> shutdowns = new ArrayDeque<>();
    private String sharedInstance = newInstanceName();
    private DefaultMQAdminExt admin;
    private DefaultMQProducer producer;
    private DefaultMQPullConsumer puller;
    private String cluster;

    Fixture(String scenario, String nameServer, String broker) {
        this.topic = scenario;
        this.group = scenario + "-group";
        this.pullerGroup = scenario + "-puller";
        this.nameServer = nameServer;
        this.broker = broker;
    }

    /** Gives a client its name server and connections of its own, as a separate process has. */
    void adopt(ClientConfig client, Runnable shutdown) {
        client.setNamesrvAddr(nameServer);
        client.setInstanceName(newInstanceName());
        client.setMqClientApiTimeout((int) Check.PATIENCE.toMillis());
        shutdowns.push(shutdown);
    }

    /** Stops every client, so that later calls use new connections and no cached route. */
    void disconnect() throws ExecutionException, InterruptedException {
        while (!shutdowns.isEmpty()) {
            var shutdown = new FutureTask<>(shutdowns.pop(), null);
            var thread = new Thread(shutdown);
            thread.start();
            // After closing its connections, 5.x waits up to 3 s for an idle thread of its own. 4.9
            // can wait its whole time-out for a stopped broker to answer its farewell.
            Impatient.join(List.of(thread));
            shutdown.get();
        }
        admin = null;
        producer = null;
        puller = null;
        sharedInstance = newInstanceName();
    }

    DefaultMQAdminExt admin() throws MQClientException {
        if (admin == null) {
            admin = new DefaultMQAdminExt(Check.PATIENCE.toMillis());
            adoptOnSharedConnection(admin, admin::shutdown);
            admin.start();
        }
        return admin;
    }

    DefaultMQProducer producer() throws MQClientException {
        if (producer == null) {
            producer = new DefaultMQProducer(topic + "-producer");
            adoptOnSharedConnection(producer, producer::shutdown);
            producer.setSendMsgTimeout((int) Check.PATIENCE.toMillis());
            // A retry would hide the broker's first answer.
            producer.setRetryTimesWhenSendFailed(0);
            producer.setRetryTimesWhenSendAsyncFailed(0);
            producer.start();
        }
        return producer;
    }

    DefaultMQPullConsumer puller() throws MQClientException {
        if (puller == null) {
            puller = new DefaultMQPullConsumer(pullerGroup);
            adopt(puller, puller::shutdown);
            puller.start();
        }
        return puller;
    }

    /** Creates the topic and returns its queues in order. */
    List<MessageQueue> createTopic(int queueCount) throws Exception {
        return configureTopic(queueCount, READ_WRITE);
    }

    /** Creates or changes the topic, and waits until its route says so. */
    List<MessageQueue> configureTopic(int queueCount, int permission) throws Exception {
        admin().createAndUpdateTopicConfig(broker, new TopicConfig(topic, queueCount, queueCount, permission));
        return awaitRoute(queueCount, permission);
    }

    List<MessageQueue> awaitRoute(int queueCount, int permission) throws Exception {
        Check.eventually(List.of(queueCount, queueCount, permission), this::route, "the route");
        var served = admin().examineTopicRouteInfo(topic).getBrokerDatas().get(0);
        Check.equal(broker, served.selectBrokerAddr(), "the broker's address in the route");
        cluster = served.getCluster();
        var queues = new ArrayList<MessageQueue>();
        for (int id = 0; id < queueCount; id++) {
            queues.add(new MessageQueue(topic, served.getBrokerName(), id));
        }
        return queues;
    }

    /** The topic's read queues, write queues and permission; empty if it has no route. */
    List<Integer> route() throws Exception {
        return route(topic);
    }

    private List<Integer> route(String name) throws Exception {
        try {
            var queues = admin().examineTopicRouteInfo(name).getQueueDatas().get(0);
            return List.of(queues.getReadQueueNums(), queues.getWriteQueueNums(), queues.getPerm());
        } catch (MQClientException refusal) {
            Check.equal(Code.NO_TOPIC, refusal.getResponseCode(), "the answer to a route request");
            return List.of();
        }
    }

    /** Creates another topic, with one queue. */
    MessageQueue createQueue(String name) throws Exception {
        admin().createAndUpdateTopicConfig(broker, new TopicConfig(name, 1, 1, READ_WRITE));
        return awaitQueues(name).get(0);
    }

    /** Waits until another topic has a route, and returns its queues in order. */
    List<MessageQueue> awaitQueues(String name) throws Exception {
        Check.eventually(false, () -> route(name).isEmpty(), "whether " + name + " lacks a route");
        var data = admin().examineTopicRouteInfo(name).getQueueDatas().get(0);
        return IntStream.range(0, data.getReadQueueNums())
                .mapToObj(id -> new MessageQueue(name, data.getBrokerName(), id))
                .toList();
    }

    /** Makes the same two requests as {@code mqadmin deleteTopic}. */
    void deleteTopic() throws Exception {
        admin().deleteTopicInBroker(Set.of(broker), topic);
        Release.deleteRoute(admin(), cluster, topic);
    }

    void configureGroup(String name, boolean mayConsume) throws Exception {
        var config = Release.newGroupConfig();
        config.setGroupName(name);
        config.setConsumeEnable(mayConsume);
        admin().createAndUpdateSubscriptionGroupConfig(broker, config);
    }

    Message message(String text) {
        return new Message(topic, text.getBytes(StandardCharsets.UTF_8));
    }

    /** A message whose body is its tag. */
    Message tagged(String tag) {
        Message message = message(tag);
        message.setTags(tag);
        return message;
    }

    SendResult send(Message message, MessageQueue queue) throws Exception {
        SendResult result = producer().send(message, queue);
        Check.equal(SendStatus.SEND_OK, result.getSendStatus(), "the send's status");
        return result;
    }

    /** Deals numbered messages to the queues in turn, and returns their texts. */
    List<String> deal(String prefix, int count, List<MessageQueue> queues) throws Exception {
        List<String> texts = Bodies.numbered(prefix, count);
        for (int index = 0; index < count; index++) {
            send(message(texts.get(index)), queues.get(index % queues.size()));
        }
        return texts;
    }

    /** A pull that does not wait. */
    PullResult pull(MessageQueue queue, long offset) throws Exception {
        return puller().pull(queue, "*", offset, 32);
    }

    /** Everything in a queue, whose offsets must count up from 0. */
    List<MessageExt> read(MessageQueue queue) throws Exception {
        var messages = new ArrayList<MessageExt>();
        while (true) {
            PullResult result = pull(queue, messages.size());
            if (result.getPullStatus() == PullStatus.NO_NEW_MSG) {
                Check.equal((long) messages.size(), result.getMaxOffset(), "the end of " + queue);
                return messages;
            }
            Check.equal(PullStatus.FOUND, result.getPullStatus(), "a pull at " + messages.size());
            Check.that(!result.getMsgFoundList().isEmpty(), "a successful pull holds messages");
            for (MessageExt message : result.getMsgFoundList()) {
                Check.equal(queue.getQueueId(), message.getQueueId(), "the record's queue");
                Check.equal((long) messages.size(), message.getQueueOffset(), "the record's offset");
                messages.add(message);
            }
            Check.equal((long) messages.size(), result.getNextBeginOffset(), "the next offset");
        }
    }

    /** For messages that were not acknowledged, and so may still be on their way. */
    List<MessageExt> readOnceItHolds(int count, MessageQueue queue) throws Exception {
        Check.eventually((long) count, () -> admin().maxOffset(queue), "the end of " + queue);
        return read(queue);
    }

    private void adoptOnSharedConnection(ClientConfig client, Runnable shutdown) {
        adopt(client, shutdown);
        client.setInstanceName(sharedInstance);
    }

    private static String newInstanceName() {
        return "instance-" + INSTANCES.incrementAndGet();
    }
}
