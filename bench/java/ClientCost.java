import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/**
 * Sends to one topic or consumes another, in rounds, and prints this process's CPU time for each.
 *
 * <p>Arguments: name server, "send" or "consume", topic, messages a round, rounds, sends in flight.
 */
public final class ClientCost {
    private interface Round {
        void run(int number) throws Exception;
    }

    private ClientCost() {}

    static void main(String[] args) throws Exception {
        int messages = Integer.parseInt(args[3]);
        Round round = args[1].equals("send")
                ? sending(args[0], args[2], messages, Integer.parseInt(args[5]))
                : number -> consume(args[0], args[2], messages, "java-" + number);
        var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        for (int number = 0; number < Integer.parseInt(args[4]); number++) {
            long before = system.getProcessCpuTime();
            round.run(number);
            IO.println("round cpuNs=" + (system.getProcessCpuTime() - before));
        }
        System.exit(0);
    }

    private static Round sending(String nameServer, String topic, int messages, int inFlight) throws Exception {
        var producer = new DefaultMQProducer("bench");
        producer.setNamesrvAddr(nameServer);
        producer.setSendMsgTimeout(30_000);
        producer.start();
        var body = new byte[1024];
        ThreadLocalRandom.current().nextBytes(body);
        var window = new Semaphore(inFlight);
        var callback = new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                window.release();
            }

            @Override
            public void onException(Throwable error) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        };
        return _ -> {
            for (int sent = 0; sent < messages; sent++) {
                window.acquire();
                producer.send(new Message(topic, "load", body), callback);
            }
            window.acquire(inFlight);
            window.release(inFlight);
        };
    }

    private static void consume(String nameServer, String topic, int messages, String group) throws Exception {
        var consumer = new DefaultMQPushConsumer(group);
        consumer.setNamesrvAddr(nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        var lackingBytes = new AtomicLong(1024L * messages);
        var done = new Semaphore(0);
        consumer.registerMessageListener((MessageListenerConcurrently) (taken, _) -> {
            if (lackingBytes.addAndGet(-taken.getFirst().getBody().length) == 0) {
                done.release();
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        done.acquire();
        consumer.shutdown();
    }
}
