import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** Marks a static method that takes a {@link Fixture}, and fails by throwing. */
@Retention(RetentionPolicy.RUNTIME)
@interface Scenario {}
