package raddle.interop.harness;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Predicate;

/** Waits on conditions. The limit only ends a test that has failed, so it is generous. */
public final class Await {
    private static final Duration LIMIT = Duration.ofSeconds(Long.getLong("interop.patience", 90));
    private static final long PAUSE_MS = 40;

    private Await() {}

    public static void until(String what, Callable<Boolean> condition) throws Exception {
        value(what, condition, Boolean::booleanValue);
    }

    /** Returns the first value of {@code probe} that is {@code wanted}. */
    public static <T> T value(String what, Callable<T> probe, Predicate<T> wanted) throws Exception {
        return value(what, probe, wanted, LIMIT);
    }

    /** Waits for something that takes long even when all is well, such as a JVM's start. */
    public static void slowly(String what, Callable<Boolean> condition) throws Exception {
        value(what, condition, Boolean::booleanValue, Duration.ofMinutes(4));
    }

    private static <T> T value(String what, Callable<T> probe, Predicate<T> wanted, Duration limit) throws Exception {
        long start = System.nanoTime();
        while (true) {
            T value = probe.call();
            if (wanted.test(value)) {
                return value;
            }
            if (System.nanoTime() - start > limit.toNanos()) {
                throw new AssertionError("Gave up waiting for " + what + "; last saw " + value);
            }
            Thread.sleep(PAUSE_MS);
        }
    }

    /** Runs the tasks side by side until all have ended, and returns their results or throws the first failure. */
    public static <T> List<T> all(List<Callable<T>> tasks) throws Exception {
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            List<T> results = new ArrayList<>();
            for (Future<T> task : threads.invokeAll(tasks)) {
                results.add(task.get());
            }
            return results;
        } catch (ExecutionException failure) {
            if (failure.getCause() instanceof Exception cause) {
                throw cause;
            }
            throw (Error) failure.getCause();
        } finally {
            threads.shutdownNow();
        }
    }
}
