import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;

/** What an application does with no more than Pub and Sub: a checked transaction, a retry, order, POP and a reply. */
final class Features implements TransactionListener {
    private static final byte[] BODY = {1};

    private Features() {}

    static void use(RPCHook user) throws Exception {
        TransactionMQProducer producer = new TransactionMQProducer("features-sender", user);
        producer.setTransactionListener(new Features());
        producer.setSendMsgTimeout(30_000);
        producer.start();
        producer.sendMessageInTransaction(new Message("features", "paid", BODY), null);

        Set<String> done = ConcurrentHashMap.newKeySet();
        DefaultMQPushConsumer retrying = consumer("retry", user, "paid");
        retrying.registerMessageListener((MessageListenerConcurrently) (messages, _) ->
            messages.getFirst().getReconsumeTimes() > 0 && done.add("retry")
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        DefaultMQPushConsumer ordered = consumer("order", user, "paid");
        ordered.registerMessageListener((MessageListenerOrderly) (_, _) -> {
            done.add("order");
            return ConsumeOrderlyStatus.SUCCESS;
        });
        DefaultMQPushConsumer popping = consumer("pop", user, "asked");
        popping.setClientRebalance(false);
        popping.registerMessageListener((MessageListenerConcurrently) (messages, _) -> {
            try {
                producer.send(MessageUtil.createReplyMessage(messages.getFirst(), BODY));
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        retrying.start();
        ordered.start();
        popping.start();
        Tour.check(producer.request(new Message("features", "asked", BODY), 60_000).getBody().length == 1, "no reply");
        for (int wait = 0; done.size() < 2; wait++) {
            Tour.check(wait < 1_200, "only " + done);
            Thread.sleep(50);
        }
    }

    private static DefaultMQPushConsumer consumer(String name, RPCHook user, String tag) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("features-" + name, user);
        consumer.subscribe("features", tag);
        return consumer;
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
        return LocalTransactionState.UNKNOW;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.COMMIT_MESSAGE;
    }
}
