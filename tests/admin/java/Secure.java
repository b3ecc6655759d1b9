import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.netty.TlsSystemConfig;

/**
 * Sends and reads over mutual TLS as a user, and then tries with one thing wrong at a time. It prints how
 * each went. Its arguments are the name server, a topic, the user, its secret, and a stranger's authority.
 * Everything else is in the usual system properties.
 */
public final class Secure {
    private static final int LONG_BODY_BYTES = 1_000_000;
    private static final int MOST_TRIES = 10;

    private Secure() {}

    static void main(String[] args) throws Exception {
        // The client's threads would keep a failed run alive.
        Thread.setDefaultUncaughtExceptionHandler((_, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        String nameServer = args[0], topic = args[1];
        var hook = new AclClientRPCHook(new SessionCredentials(args[2], args[3]));
        var body = new byte[LONG_BODY_BYTES];
        new Random(1).nextBytes(body);
        var message = new Message(topic, body);
        for (var port : List.of("usual", "vip")) {
            var producer = producer(port, nameServer, hook);
            producer.setVipChannelEnabled(port.equals("vip"));
            producer.start();
            var sent = sendPatiently(producer, message);
            boolean isSame = Arrays.equals(body, read(nameServer, hook, sent));
            IO.println(port + " port: " + (isSame ? "read back" : "damaged"));
        }

        var forged = new AclClientRPCHook(new SessionCredentials(args[2], "a guess"));
        var attempts = new ArrayList<Thread>();
        attempts.add(attempt(producer("wrong-secret", nameServer, forged), topic));
        var plain = producer("plain-text", nameServer, hook);
        plain.setUseTLS(false);
        attempts.add(attempt(plain, topic));

        // Each client reads these when it starts.
        var trusted = TlsSystemConfig.tlsClientTrustCertPath;
        TlsSystemConfig.tlsClientTrustCertPath = args[4];
        attempts.add(attempt(producer("wrong-authority", nameServer, hook), topic));
        TlsSystemConfig.tlsClientTrustCertPath = trusted;
        TlsSystemConfig.tlsClientCertPath = null;
        TlsSystemConfig.tlsClientKeyPath = null;
        attempts.add(attempt(producer("no-certificate", nameServer, hook), topic));
        for (var attempt : attempts) {
            attempt.join();
        }
        System.exit(0);
    }

    /** The client gives a name server 3 s, which a cold JVM on a busy machine can spend on its first handshake. */
    private static SendResult sendPatiently(DefaultMQProducer producer, Message message) throws Exception {
        for (int tries = 1; ; tries++) {
            try {
                return producer.send(message);
            } catch (IllegalStateException | MQClientException failure) {
                if (tries == MOST_TRIES) {
                    throw failure;
                }
            }
        }
    }

    private static DefaultMQProducer producer(String name, String nameServer, RPCHook hook) {
        var producer = new DefaultMQProducer(name, hook);
        producer.setInstanceName(name);
        producer.setNamesrvAddr(nameServer);
        producer.setSendMsgTimeout(30_000);
        producer.setUseTLS(true);
        return producer;
    }

    private static byte[] read(String nameServer, RPCHook hook, SendResult sent) throws Exception {
        var consumer = new DefaultMQPullConsumer("reader", hook);
        consumer.setNamesrvAddr(nameServer);
        consumer.setUseTLS(true);
        consumer.start();
        var pulled = consumer.pull(sent.getMessageQueue(), "*", sent.getQueueOffset(), 1);
        consumer.shutdown();
        return pulled.getMsgFoundList().getFirst().getBody();
    }

    /** On a thread of its own, since the client waits out its timeout even if the server has hung up. */
    private static Thread attempt(DefaultMQProducer producer, String topic) throws MQClientException {
        producer.start();
        return Thread.ofPlatform().start(() -> {
            String outcome;
            try {
                outcome = producer.send(new Message(topic, new byte[1])).getSendStatus().name();
            } catch (Exception failure) {
                outcome = "refused, " + failure.getClass().getSimpleName();
                for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                    if (cause instanceof MQBrokerException refusal) {
                        outcome = "refused with code " + refusal.getResponseCode();
                    }
                }
            }
            IO.println(producer.getProducerGroup() + ": " + outcome);
        });
    }
}
