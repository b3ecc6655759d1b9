import java.net.URI;
import java.util.List;
import java.util.Set;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.MessageListener;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** What applications do with Spring AMQP. Its argument is a URL. */
final class Spring {
    private final URI url;
    private final CachingConnectionFactory factory;
    private final RabbitAdmin admin;
    private final RabbitTemplate template;

    private Spring(URI url) {
        this.url = url;
        factory = new CachingConnectionFactory(url);
        admin = new RabbitAdmin(factory);
        template = new RabbitTemplate(factory);
        template.setReplyTimeout(Checks.PATIENCE_MS);
    }

    static void main(String[] arguments) {
        Checks.runAndExit(() -> {
            var spring = new Spring(URI.create(arguments[0]));
            spring.administration();
            spring.confirmsAndReturns();
            spring.listeners();
            spring.requestAndReply();
            spring.transactedListener();
            spring.factory.destroy();
        });
    }

    private String declare(QueueBuilder queue) {
        return admin.declareQueue(queue.build());
    }

    private String queue() {
        return declare(QueueBuilder.durable(Checks.name()));
    }

    private Object receive(String queue) {
        return template.receiveAndConvert(queue, Checks.PATIENCE_MS);
    }

    private long depth(String queue) {
        return admin.getQueueInfo(queue).getMessageCount();
    }

    private static void listen(AbstractMessageListenerContainer container, String queue, MessageListener listener) {
        container.setQueueNames(queue);
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
    }

    private void administration() throws Exception {
        var exchange = new TopicExchange(Checks.name());
        // Spring's own anonymous queue asks for x-queue-leader-locator.
        Queue durable = new Queue(Checks.name()), anonymous = new AnonymousQueue();
        admin.declareExchange(exchange);
        for (var queue : List.of(durable, anonymous)) {
            admin.declareQueue(queue);
            admin.declareBinding(BindingBuilder.bind(queue).to(exchange).with("a.*"));
        }
        template.convertAndSend(exchange.getName(), "a.b", "m");
        Checks.equal(receive(anonymous.getName()), "m");
        Checks.eventually("it is stored", () -> depth(durable.getName()) == 1);
        Checks.equal(admin.purgeQueue(durable.getName()), 1);
        Checks.equal(admin.deleteQueue(durable.getName()) && admin.deleteExchange(exchange.getName()), true);
        Checks.equal(admin.getQueueInfo(durable.getName()), null);
    }

    private void confirmsAndReturns() throws Exception {
        var confirming = new CachingConnectionFactory(url);
        confirming.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        confirming.setPublisherReturns(true);
        var sender = new RabbitTemplate(confirming);
        sender.setMandatory(true);
        sender.setReturnsCallback(_ -> {});
        var queue = declare(
                QueueBuilder.durable(Checks.name()).maxLength(1L).overflow(QueueBuilder.Overflow.rejectPublish));
        record Case(String key, boolean isAcked, boolean isReturned) {}
        for (var expected : List.of(
                new Case(queue, true, false), new Case(queue, false, false), new Case(Checks.name(), true, true))) {
            var sent = new CorrelationData();
            sender.convertAndSend("", expected.key(), "m", sent);
            var confirm = sent.getFuture().get(Checks.PATIENCE_MS, TimeUnit.MILLISECONDS);
            Checks.equal(new Case(expected.key(), confirm.ack(), sent.getReturned() != null), expected);
        }
        confirming.destroy();
    }

    private void listeners() throws Exception {
        var simple = new SimpleMessageListenerContainer(factory);
        simple.setConcurrentConsumers(2);
        for (var container : List.of(simple, new DirectMessageListenerContainer(factory))) {
            var dead = queue();
            var queue = declare(QueueBuilder.durable(Checks.name()).deadLetterExchange("").deadLetterRoutingKey(dead));
            var handled = new LinkedBlockingQueue<String>();
            listen(container, queue, message -> {
                switch (new String(message.getBody())) {
                    case "poison" -> throw new AmqpRejectAndDontRequeueException("as planned");
                    case String body when body.equals("flaky") && !message.getMessageProperties().isRedelivered() ->
                        throw new IllegalStateException("as planned");
                    case String body -> handled.add(body);
                }
            });
            List.of("a", "poison", "flaky", "b").forEach(body -> template.convertAndSend(queue, body));
            var seen = List.of(Checks.next(handled), Checks.next(handled), Checks.next(handled));
            Checks.equal(Set.copyOf(seen), Set.of("a", "flaky", "b"));
            var death = template.receive(dead, Checks.PATIENCE_MS).getMessageProperties().getXDeathHeader().getFirst();
            Checks.equal(List.of(death.get("queue"), death.get("count")), List.of(queue, 1L));
            container.stop();
            Checks.equal(depth(queue), 0L);
        }
    }

    private void requestAndReply() {
        var queue = queue();
        var container = new DirectMessageListenerContainer(factory);
        listen(container, queue, request -> {
            var asked = request.getMessageProperties();
            // If its probe for direct reply-to fails, Spring quietly uses a temporary queue.
            var answer = new String(request.getBody()) + " " + asked.getReplyTo().startsWith("amq.rabbitmq.reply-to.");
            template.convertAndSend("", asked.getReplyTo(), answer, reply -> {
                reply.getMessageProperties().setCorrelationId(asked.getCorrelationId());
                return reply;
            });
        });
        for (var question : List.of("a", "b")) {
            Checks.equal(template.convertSendAndReceive(queue, question), question + " true");
        }
        container.stop();
    }

    /** The send joins the listener's transaction, so the failed attempt's is undone. */
    private void transactedListener() {
        String source = queue(), target = queue();
        var sender = new RabbitTemplate(factory);
        sender.setChannelTransacted(true);
        var container = new SimpleMessageListenerContainer(factory);
        container.setChannelTransacted(true);
        listen(container, source, message -> {
            boolean isRetry = message.getMessageProperties().isRedelivered();
            sender.convertAndSend(target, isRetry ? "kept" : "undone");
            if (!isRetry) {
                throw new IllegalStateException("as planned");
            }
        });
        sender.convertAndSend(source, "m");
        Checks.equal(receive(target), "kept");
        container.stop();
        Checks.equal(depth(source), 0L);
        Checks.equal(depth(target), 0L);
    }
}
