import java.util.List;
import java.util.concurrent.ExecutionException;

/** Connects with its arguments as settings, and says how that went. */
final class Greeting {
    public static void main(String[] arguments) throws InterruptedException {
        try (var admin = new Stage(List.of(arguments)).admin()) {
            System.out.println("welcome to " + admin.describeCluster().clusterId().get());
        } catch (ExecutionException refusal) {
            System.out.println(refusal.getCause().getMessage());
        }
    }
}
