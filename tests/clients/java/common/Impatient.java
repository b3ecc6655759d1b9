import java.time.Duration;
import java.util.List;

/** Ends waits inside a client that nothing but its own time-out would end. */
final class Impatient {
    /** Time for a reply that is already on its way to be read. */
    private static final Duration GRACE = Duration.ofMillis(250);

    private Impatient() {}

    /** Waits for the threads to end, and interrupts them whenever the grace has passed. */
    static void join(List<Thread> threads) throws InterruptedException {
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        for (Thread thread : threads) {
            for (thread.join(GRACE.toMillis()); thread.isAlive(); thread.join(GRACE.toMillis())) {
                Check.that(System.nanoTime() - deadline < 0, "an interrupted client gives up");
                threads.forEach(Thread::interrupt);
            }
        }
    }
}
