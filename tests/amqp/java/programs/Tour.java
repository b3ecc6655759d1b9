import java.io.IOException;
import java.math.BigDecimal;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.LongString;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Return;
import com.rabbitmq.client.RpcClient;
import com.rabbitmq.client.RpcClientParams;
import com.rabbitmq.client.ShutdownSignalException;

/** What applications do with RabbitMQ's Java client. Its argument is a URL. */
final class Tour {
    private static final AMQP.BasicProperties PERSISTENT = MessageProperties.PERSISTENT_BASIC;

    private final Connection connection;
    private final Channel channel;

    private Tour(Connection connection) throws IOException {
        this.connection = connection;
        channel = connection.createChannel();
        channel.confirmSelect();
    }

    static void main(String[] arguments) {
        Checks.runAndExit(() -> {
            var factory = new ConnectionFactory();
            factory.setUri(arguments[0]);
            try (var connection = factory.newConnection("tour")) {
                var tour = new Tour(connection);
                tour.workQueue();
                tour.channelsShareAConnection();
                tour.everyFieldType();
                tour.returnsAndDeadLetters();
                tour.transactions();
                tour.remoteCalls();
                tour.withoutWaiting();
                tour.refusalsAndCancellation();
            }
        });
    }

    private String queue(Map<String, Object> arguments) throws IOException {
        return channel.queueDeclare(Checks.name(), true, false, false, arguments).getQueue();
    }

    private GetResponse get(Channel from, String queue) throws Exception {
        return Checks.eventually(queue + " has a message", () -> from.basicGet(queue, false));
    }

    private static BlockingQueue<Delivery> consume(Channel from, String queue, boolean autoAck) throws IOException {
        var inbox = new LinkedBlockingQueue<Delivery>();
        from.basicConsume(queue, autoAck, (_, delivery) -> inbox.add(delivery), _ -> {});
        return inbox;
    }

    private void workQueue() throws Exception {
        String exchange = Checks.name(), queue = queue(null);
        channel.exchangeDeclare(exchange, BuiltinExchangeType.TOPIC, true);
        channel.queueBind(queue, exchange, "orders.#");
        for (var number = 0; number < 1_000; number++) {
            var key = number % 2 == 0 ? "orders.new" : "other";
            channel.basicPublish(exchange, key, PERSISTENT, Integer.toString(number).getBytes());
        }
        channel.waitForConfirmsOrDie(Checks.PATIENCE_MS);
        Checks.equal(channel.messageCount(queue), 500L);
        try (var worker = connection.createChannel()) {
            worker.basicQos(20);
            var inbox = consume(worker, queue, false);
            for (var number = 0; number < 500; number++) {
                var delivery = Checks.next(inbox);
                Checks.equal(new String(delivery.getBody()), Integer.toString(2 * number));
                if (number % 10 == 9) {
                    worker.basicAck(delivery.getEnvelope().getDeliveryTag(), true);
                }
            }
        }
        Checks.equal(channel.queueDelete(queue).getMessageCount(), 0);
    }

    private void channelsShareAConnection() throws Exception {
        var tasks = IntStream.range(0, 4).<Callable<Void>>mapToObj(seed -> () -> {
            var body = new byte[300_000];
            new Random(seed).nextBytes(body);
            try (var own = connection.createChannel()) {
                var queue = own.queueDeclare().getQueue();
                var inbox = consume(own, queue, true);
                for (var round = 0; round < 5; round++) {
                    own.basicPublish("", queue, null, body);
                    Checks.equal(Checks.next(inbox).getBody(), body);
                }
            }
            return null;
        });
        try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
            for (var result : threads.invokeAll(tasks.toList())) {
                result.get();
            }
        }
    }

    private void everyFieldType() throws Exception {
        var headers = Map.<String, Object>of(
                "byte", (byte) -1, "short", (short) -2, "int", -3, "long", -4L, "float", 0.5f, "double", 0.25,
                "decimal", new BigDecimal("1.23"), "time", new Date(1_000_000), "bytes", new byte[] {0, -1},
                "list", List.of(true, Map.of("a", 1)));
        // A number of any width will do as an argument.
        var queue = queue(Map.of("x-max-priority", (byte) 5, "x-max-length", (short) 9, "x-message-ttl", 3_600_000L));
        channel.queueDeclare(
                queue, true, false, false, Map.of("x-max-priority", 5, "x-max-length", 9L, "x-message-ttl", 3_600_000));
        channel.basicPublish("", queue, PERSISTENT.builder().headers(headers).build(), new byte[0]);
        var received = get(channel, queue).getProps().getHeaders();
        Checks.equal(received.keySet(), headers.keySet());
        headers.forEach((name, value) -> Checks.equal(received.get(name), value));
    }

    private void returnsAndDeadLetters() throws Exception {
        var returns = new LinkedBlockingQueue<Return>();
        channel.addReturnListener(returns::add);
        channel.basicPublish("amq.direct", Checks.name(), true, PERSISTENT, "lost".getBytes());
        channel.waitForConfirmsOrDie(Checks.PATIENCE_MS);
        Checks.equal(returns.remove().getReplyCode(), AMQP.NO_ROUTE);

        var dead = queue(null);
        var queue = queue(Map.of("x-dead-letter-exchange", "", "x-dead-letter-routing-key", dead));
        channel.basicPublish("", queue, PERSISTENT, "m".getBytes());
        channel.basicNack(get(channel, queue).getEnvelope().getDeliveryTag(), false, true);
        var again = get(channel, queue).getEnvelope();
        Checks.equal(again.isRedeliver(), true);
        channel.basicReject(again.getDeliveryTag(), false);
        // Applications cast to exactly these types.
        var death = (Map<?, ?>) ((List<?>) get(channel, dead).getProps().getHeaders().get("x-death")).getFirst();
        Checks.equal(death.get("count"), 1L);
        Checks.equal(((LongString) death.get("reason")).toString(), "rejected");
        Checks.equal(death.get("time").getClass(), Date.class);
    }

    private void transactions() throws Exception {
        String source = queue(null), target = queue(null);
        channel.basicPublish("", source, PERSISTENT, "m".getBytes());
        try (var mover = connection.createChannel()) {
            mover.txSelect();
            var tag = get(mover, source).getEnvelope().getDeliveryTag();
            mover.basicPublish("", target, PERSISTENT, "undone".getBytes());
            mover.basicAck(tag, false);
            mover.txRollback();
            mover.basicPublish("", target, PERSISTENT, "done".getBytes());
            mover.basicAck(tag, false);
            mover.txCommit();
        }
        Checks.equal(List.of(channel.messageCount(source), channel.messageCount(target)), List.of(0L, 1L));
        Checks.equal(new String(get(channel, target).getBody()), "done");
    }

    private void remoteCalls() throws Exception {
        var queue = queue(null);
        try (Channel server = connection.createChannel(); Channel caller = connection.createChannel()) {
            server.basicConsume(queue, true, (_, request) -> {
                var asked = request.getProperties();
                var reply = new AMQP.BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
                server.basicPublish("", asked.getReplyTo(), reply, new String(request.getBody()).repeat(2).getBytes());
            }, _ -> {});
            var settings = new RpcClientParams().channel(caller).exchange("").routingKey(queue);
            try (var client = new RpcClient(settings.timeout((int) Checks.PATIENCE_MS))) {
                Checks.equal(client.stringCall("a") + client.stringCall("b"), "aabb");
            }
        }
    }

    private void withoutWaiting() throws Exception {
        String first = Checks.name(), second = Checks.name(), queue = Checks.name();
        channel.exchangeDeclareNoWait(first, "fanout", false, false, false, null);
        channel.exchangeDeclareNoWait(second, "fanout", false, false, false, null);
        channel.queueDeclareNoWait(queue, true, false, false, null);
        channel.exchangeBindNoWait(second, first, "", null);
        channel.queueBindNoWait(queue, second, "", null);
        channel.basicPublish(first, "", PERSISTENT, "m".getBytes());
        Checks.equal(new String(get(channel, queue).getBody()), "m");
        channel.exchangeUnbindNoWait(second, first, "", null);
        channel.queueDeleteNoWait(queue, false, false);
        channel.exchangeDeleteNoWait(first, false);
        Checks.equal(channel.queueDeclare(queue, true, false, false, null).getMessageCount(), 0);
    }

    private void refusalsAndCancellation() throws Exception {
        var queue = queue(null);
        try {
            connection.createChannel().queueDeclare(queue, false, false, false, null);
            throw new AssertionError("a differing declaration was accepted");
        } catch (IOException refusal) {
            var close = (AMQP.Channel.Close) ((ShutdownSignalException) refusal.getCause()).getReason();
            Checks.equal(List.of(close.getReplyCode(), close.getClassId(), close.getMethodId()), List.of(406, 50, 10));
        }
        var cancelled = new LinkedBlockingQueue<String>();
        var tag = channel.basicConsume(queue, (_, _) -> {}, (String it) -> cancelled.add(it));
        Checks.equal(tag.startsWith("amq.ctag-"), true);
        channel.queueDelete(queue);
        Checks.equal(Checks.next(cancelled), tag);
    }
}
