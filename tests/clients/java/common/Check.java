import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;

/** Assertions. */
final class Check {
    /** For anything that is not a claim about time. Long, because test machines are often busy. */
    static final Duration PATIENCE = Duration.ofSeconds(60);

    private Check() {}

    static void that(boolean holds, String expectation) {
        if (!holds) {
            throw new AssertionError("expected that " + expectation);
        }
    }

    static void equal(Object expected, Object actual, String subject) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError(subject + ": expected " + expected + ", got " + actual);
        }
    }

    static void eventually(Object expected, Callable<?> actual, String subject) throws Exception {
        within(PATIENCE, expected, actual, subject);
    }

    static void within(Duration limit, Object expected, Callable<?> actual, String subject) throws Exception {
        long deadline = System.nanoTime() + limit.toNanos();
        for (Object latest = actual.call(); !expected.equals(latest); latest = actual.call()) {
            if (System.nanoTime() - deadline > 0) {
                equal(expected, latest, subject + " after " + limit.toSeconds() + " s");
            }
            Thread.sleep(20);
        }
    }

    /** Requires {@code request} to throw, with one of the given response codes behind the exception. */
    static void refused(String subject, Callable<?> request, Integer... codes) throws Exception {
        String expectation = "expected " + subject + " to be refused with a code in " + List.of(codes);
        try {
            throw new AssertionError(expectation + ", got " + request.call());
        } catch (MQBrokerException | MQClientException refusal) {
            if (!List.of(codes).contains(responseCode(refusal))) {
                throw new AssertionError(expectation, refusal);
            }
        }
    }

    private static int responseCode(Exception refusal) {
        for (Throwable cause = refusal; cause != null; cause = cause.getCause()) {
            if (cause instanceof MQBrokerException fromBroker) {
                return fromBroker.getResponseCode();
            }
        }
        return ((MQClientException) refusal).getResponseCode();
    }
}
