import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

/** What both programs expect with. */
final class Checks {
    static final long PATIENCE_MS = 60_000;

    interface Program {
        void run() throws Exception;
    }

    private Checks() {}

    /** Exits even if a failure has left a client's threads running. */
    static void runAndExit(Program program) {
        try {
            program.run();
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static String name() {
        return "test." + UUID.randomUUID();
    }

    static void equal(Object actual, Object expected) {
        if (!Objects.deepEquals(actual, expected)) {
            throw new AssertionError("expected " + expected + ", and got " + actual);
        }
    }

    static <T> T next(BlockingQueue<T> queue) throws InterruptedException {
        return Objects.requireNonNull(queue.poll(PATIENCE_MS, TimeUnit.MILLISECONDS), "nothing came");
    }

    /** Asks until the answer is neither null nor false. */
    static <T> T eventually(String what, Callable<T> ask) throws Exception {
        var deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MS);
        while (System.nanoTime() < deadline) {
            var answer = ask.call();
            if (answer != null && !Boolean.FALSE.equals(answer)) {
                return answer;
            }
            Thread.sleep(20);
        }
        throw new AssertionError("gave up waiting until " + what);
    }
}
