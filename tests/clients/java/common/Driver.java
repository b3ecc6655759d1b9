import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.Stream;

/** Runs one suite: {@code Driver SUITE NAME_SERVER BROKER}. {@code run.rs} reads its output. */
public final class Driver {
    private static final PrintStream REPORT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private static final BufferedReader ANSWERS = new BufferedReader(new InputStreamReader(System.in));

    private record Suite(int scenariosAtOnce, List<Class<?>> classes) {}

    private Driver() {}

    public static void main(String[] arguments) throws Exception {
        // Libraries of the 4.9 client log to standard output, which belongs to the report.
        System.setOut(System.err);
        Suite suite = suite(arguments[0]);
        List<Callable<Boolean>> scenarios = suite.classes().stream()
                .flatMap(holder -> Arrays.stream(holder.getDeclaredMethods()))
                .filter(method -> method.isAnnotationPresent(Scenario.class))
                .sorted(Comparator.comparing(Method::getName))
                .<Callable<Boolean>>map(method -> () -> passes(method, arguments[1], arguments[2]))
                .toList();
        boolean allPassed = true;
        for (var outcome : Executors.newFixedThreadPool(suite.scenariosAtOnce()).invokeAll(scenarios)) {
            allPassed &= outcome.get();
        }
        System.exit(allPassed ? 0 : 1);
    }

    /** Has the broker stopped or started, and returns once that is done. */
    static void ask(String action) throws IOException {
        REPORT.println("please " + action);
        Check.equal("done", ANSWERS.readLine(), "the answer to " + action);
    }

    private static Suite suite(String name) {
        return switch (name) {
            case "Everyday" -> new Suite(6, List.of(
                    Sending.class, Pulling.class, Groups.class, Offsets.class, Topics.class));
            case "Features" -> new Suite(8, with(Release.FEATURES, Ordering.class, Retries.class, Delays.class,
                    Transactions.class, Selectors.class, Replies.class, Namespaces.class, Tracing.class,
                    Progress.class, NewQueues.class));
            case "Strict" -> new Suite(2, List.of(NoAutoCreation.class));
            case "Restart" -> new Suite(1, with(Release.RESTARTS, Restarts.class, UnfinishedWork.class,
                    Finding.class, Interruptions.class));
            default -> throw new IllegalArgumentException("no suite is called " + name);
        };
    }

    private static List<Class<?>> with(List<Class<?>> ofThisRelease, Class<?>... common) {
        return Stream.concat(ofThisRelease.stream(), Stream.of(common)).toList();
    }

    private static boolean passes(Method scenario, String nameServer, String broker) throws Exception {
        String name = scenario.getName();
        REPORT.println("=== RUN " + name);
        long start = System.currentTimeMillis();
        var fixture = new Fixture(name, nameServer, broker);
        try {
            scenario.invoke(null, fixture);
        } catch (InvocationTargetException failure) {
            var trace = new StringWriter();
            failure.getCause().printStackTrace(new PrintWriter(trace));
            REPORT.println("--- FAIL: " + name + "\n" + trace);
            return false;
        } finally {
            fixture.disconnect();
        }
        REPORT.println("--- PASS: " + name + " (" + (System.currentTimeMillis() - start) + " ms)");
        return true;
    }
}
