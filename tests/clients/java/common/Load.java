import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Senders that are still busy when the broker stops, and a ledger of what it acknowledged. */
final class Load {
    /** About 10 MB, which fills several of the smallest segments on every log. */
    private static final int ACKNOWLEDGEMENTS_PER_ROUND = 5000;
    private static final int MESSAGES_PER_BURST = 8;

    private enum Style { SYNC, BATCH, ASYNC }

    private record Receipt(int serial, MessageQueue queue, long offset, String offsetId) {}

    private final Fixture fixture;
    private final List<MessageQueue> queues;
    private final AtomicInteger serials = new AtomicInteger();
    private final Queue<Receipt> receipts = new ConcurrentLinkedQueue<>();

    Load(Fixture fixture, List<MessageQueue> queues) {
        this.fixture = fixture;
        this.queues = queues;
    }

    /** Sends in every style to every queue, and has the broker stopped by {@code action} meanwhile. */
    void interruptWith(String action) throws Exception {
        DefaultMQProducer producer = fixture.producer();
        producer.fetchPublishMessageQueues(fixture.topic);
        int target = receipts.size() + ACKNOWLEDGEMENTS_PER_ROUND;
        var firstFailure = new AtomicReference<Throwable>();
        var senders = new ArrayList<Thread>();
        for (MessageQueue queue : queues) {
            for (Style style : Style.values()) {
                Runnable sender = () -> firstFailure.compareAndSet(null, sendUntilFailure(producer, queue, style));
                senders.add(new Thread(sender));
            }
        }
        senders.forEach(Thread::start);
        Check.eventually(true, () -> receipts.size() >= target || firstFailure.get() != null, "enough acknowledged");
        Throwable earlyFailure = firstFailure.get();
        Driver.ask(action);
        // 4.9 does not fail a call when the broker closes the connection; it waits for the time-out.
        Impatient.join(senders);
        if (earlyFailure != null) {
            Driver.ask("start");
            throw new AssertionError("a send failed before the broker was stopped", earlyFailure);
        }
    }

    /** Finds every acknowledged message where its reply said. Others may be there too, if whole. */
    void verify() throws Exception {
        var seen = new HashSet<Integer>();
        var stored = new ArrayList<List<MessageExt>>();
        for (MessageQueue queue : queues) {
            stored.add(fixture.read(queue));
            for (MessageExt message : stored.get(queue.getQueueId())) {
                int serial = message.getFlag();
                Check.that(Arrays.equals(body(serial), message.getBody()), "message " + serial + " is intact");
                Check.that(seen.add(serial), "message " + serial + " is stored once");
            }
        }
        for (Receipt receipt : receipts) {
            List<MessageExt> messages = stored.get(receipt.queue().getQueueId());
            Check.that(receipt.offset() < messages.size(), receipt + " is among the " + messages.size() + " kept");
            MessageExt message = messages.get((int) receipt.offset());
            var found = new Receipt(message.getFlag(), receipt.queue(), receipt.offset(), Sending.offsetId(message));
            Check.equal(receipt, found, "an acknowledged message");
        }
        verifyOrder(stored);
    }

    private Throwable sendUntilFailure(DefaultMQProducer producer, MessageQueue queue, Style style) {
        try {
            while (true) {
                switch (style) {
                    case SYNC -> sendOne(producer, queue);
                    case BATCH -> sendBatch(producer, queue);
                    case ASYNC -> sendPipelined(producer, queue);
                }
            }
        } catch (Exception | AssertionError failure) {
            return failure;
        }
    }

    private void sendOne(DefaultMQProducer producer, MessageQueue queue) throws Exception {
        Message message = nextMessage(Style.SYNC);
        record(List.of(message), producer.send(message, queue));
    }

    private void sendBatch(DefaultMQProducer producer, MessageQueue queue) throws Exception {
        var batch = new ArrayList<Message>();
        while (batch.size() < MESSAGES_PER_BURST) {
            batch.add(nextMessage(Style.BATCH));
        }
        record(batch, producer.send(batch, queue));
    }

    private void sendPipelined(DefaultMQProducer producer, MessageQueue queue) throws Exception {
        var replies = new CompletableFuture<?>[MESSAGES_PER_BURST];
        for (int index = 0; index < replies.length; index++) {
            Message message = nextMessage(Style.ASYNC);
            replies[index] =
                    Sending.sendAsync(producer, message, queue).thenAccept(reply -> record(List.of(message), reply));
        }
        CompletableFuture.allOf(replies).get();
    }

    private void record(List<Message> messages, SendResult reply) {
        Check.equal(SendStatus.SEND_OK, reply.getSendStatus(), "the send's status");
        String[] offsetIds = reply.getOffsetMsgId().split(",");
        for (int index = 0; index < messages.size(); index++) {
            int serial = messages.get(index).getFlag();
            long offset = reply.getQueueOffset() + index;
            receipts.add(new Receipt(serial, reply.getMessageQueue(), offset, offsetIds[index]));
        }
    }

    /** The client hands async sends to a thread pool, so only the other styles have an order to keep. */
    private static void verifyOrder(List<List<MessageExt>> stored) {
        for (List<MessageExt> messages : stored) {
            for (Style style : List.of(Style.SYNC, Style.BATCH)) {
                List<Integer> order = messages.stream()
                        .filter(message -> style.name().equals(message.getTags()))
                        .map(Message::getFlag)
                        .toList();
                Check.that(order.stream().sorted().toList().equals(order), style + " sends are in order");
            }
        }
    }

    /** The flag carries the serial number, from which the body can be made again. */
    private Message nextMessage(Style style) {
        int serial = serials.incrementAndGet();
        return new Message(fixture.topic, style.name(), "", serial, body(serial), true);
    }

    /** Lengths vary, so that records end at every position in a sector. */
    private static byte[] body(int serial) {
        return Bodies.noise(serial, 1 + serial * 131 % 4000);
    }
}
