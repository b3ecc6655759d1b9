import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;
import org.apache.rocketmq.client.java.impl.producer.SendReceiptImpl;

/** Does what it is told with the Java client. {@code agent.rs} describes the orders. */
public final class Agent {
    private record Order(long id, String verb, String endpoints, String user, String secret, String topic,
            String group, String filter, boolean isSql, int client, int message, String handle, String ending,
            long seconds, Draft draft) {}

    private record Draft(String body, String tag, List<String> keys, Map<String, String> properties, String group,
            Long dueSeconds) {}

    private record Seen(int number, String id, String topic, int attempt, Draft draft) {}

    private static final Gson JSON = new Gson();
    private static final PrintStream ANSWERS = new PrintStream(System.out, true, UTF_8);
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
    private static final Map<Integer, Object> KEPT = new ConcurrentHashMap<>();
    private static final Map<Integer, List<Seen>> HANDLED = new ConcurrentHashMap<>();
    private static final AtomicInteger NUMBERS = new AtomicInteger();

    private Agent() {}

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err);
        new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines()
                .map(line -> JSON.fromJson(line, Order.class))
                .forEach(order -> Thread.ofPlatform().start(() -> answer(order)));
        System.exit(0);
    }

    private static void answer(Order order) {
        Map<String, Object> answer;
        try {
            answer = Map.of("id", order.id, "result", carryOut(order));
        } catch (Exception failure) {
            var reasons = new StringBuilder();
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                reasons.append(cause).append("; ");
            }
            answer = Map.of("id", order.id, "error", reasons.toString());
        }
        ANSWERS.println(JSON.toJson(answer));
    }

    private static Object carryOut(Order order) throws Exception {
        Object client = KEPT.get(order.client);
        switch (order.verb) {
            case "producer":
                return keep(PROVIDER.newProducerBuilder().setClientConfiguration(configuration(order))
                        .setTopics(order.topic)
                        .setTransactionChecker(half -> body(half).startsWith("commit")
                                ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK)
                        .build());
            case "simple":
                return keep(PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(configuration(order))
                        .setConsumerGroup(order.group).setSubscriptionExpressions(subscription(order))
                        .setAwaitDuration(Duration.ofSeconds(1)).build());
            case "push":
                var handled = new CopyOnWriteArrayList<Seen>();
                int number = keep(PROVIDER.newPushConsumerBuilder().setClientConfiguration(configuration(order))
                        .setConsumerGroup(order.group).setSubscriptionExpressions(subscription(order))
                        .setMessageListener(message -> handle(message, handled)).build());
                HANDLED.put(number, handled);
                return number;
            case "handled":
                return HANDLED.get(order.client);
            case "send":
                return send((Producer) client, order);
            case "recall":
                return ((Producer) client).recallMessage(order.topic, order.handle).getMessageId().toString();
            case "receive":
                return ((SimpleConsumer) client).receive(32, Duration.ofSeconds(order.seconds)).stream()
                        .map(Agent::seen).toList();
            case "ack":
                ((SimpleConsumer) client).ack((MessageView) KEPT.get(order.message));
                return true;
            case "hide":
                ((SimpleConsumer) client).changeInvisibleDuration(
                        (MessageView) KEPT.get(order.message), Duration.ofSeconds(order.seconds));
                return true;
            case "close":
                ((java.io.Closeable) client).close();
                return true;
            default:
                throw new IllegalArgumentException("no order is called " + order.verb);
        }
    }

    private static int keep(Object object) {
        int number = NUMBERS.incrementAndGet();
        KEPT.put(number, object);
        return number;
    }

    private static ClientConfiguration configuration(Order order) {
        var builder = ClientConfiguration.newBuilder().setEndpoints(order.endpoints);
        if (order.user != null) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(order.user, order.secret));
        }
        return builder.build();
    }

    private static Map<String, FilterExpression> subscription(Order order) {
        var kind = order.isSql ? FilterExpressionType.SQL92 : FilterExpressionType.TAG;
        return Map.of(order.topic, new FilterExpression(order.filter, kind));
    }

    private static Map<String, String> send(Producer producer, Order order) throws Exception {
        Transaction transaction = order.ending == null ? null : producer.beginTransaction();
        Message message = message(order.topic, order.draft);
        var receipt = transaction == null ? producer.send(message) : producer.send(message, transaction);
        if ("commit".equals(order.ending)) {
            transaction.commit();
        } else if ("rollback".equals(order.ending)) {
            transaction.rollback();
        }
        return Map.of("id", receipt.getMessageId().toString(), "handle", ((SendReceiptImpl) receipt).getRecallHandle());
    }

    private static Message message(String topic, Draft draft) {
        var builder = PROVIDER.newMessageBuilder().setTopic(topic).setBody(draft.body.getBytes(UTF_8))
                .setKeys(draft.keys.toArray(String[]::new));
        draft.properties.forEach(builder::addProperty);
        if (draft.tag != null) {
            builder.setTag(draft.tag);
        }
        if (draft.group != null) {
            builder.setMessageGroup(draft.group);
        }
        if (draft.dueSeconds != null) {
            builder.setDeliveryTimestamp(draft.dueSeconds * 1000);
        }
        return builder.build();
    }

    private static ConsumeResult handle(MessageView message, Collection<Seen> handled) {
        handled.add(seen(message));
        String body = body(message);
        if (body.equals("slow")) {
            try {
                Thread.sleep(Duration.ofSeconds(35));
            } catch (InterruptedException stopping) {
                return ConsumeResult.FAILURE;
            }
        }
        boolean fails = body.equals("fail") || body.equals("fail once") && message.getDeliveryAttempt() == 1;
        return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    }

    private static String body(MessageView message) {
        return UTF_8.decode(message.getBody()).toString();
    }

    private static Seen seen(MessageView message) {
        var draft = new Draft(body(message), message.getTag().orElse(null), message.getKeys().stream().sorted().toList(),
                message.getProperties(), message.getMessageGroup().orElse(null),
                message.getDeliveryTimestamp().map(ms -> ms / 1000).orElse(null));
        return new Seen(keep(message), message.getMessageId().toString(), message.getTopic(),
                message.getDeliveryAttempt(), draft);
    }
}
