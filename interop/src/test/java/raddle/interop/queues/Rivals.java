package raddle.interop.queues;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** The Java RM and raddle with the same queues and no nodes. */
final class Rivals implements AutoCloseable {
    /** Runs on one RM and returns what it measured. */
    interface Experiment<T> {
        T run(Arena arena, Cluster cluster) throws Exception;
    }

    /** One experiment's result on each RM. */
    record Results<T>(T java, T raddle) {}

    private final List<Cluster> clusters = new ArrayList<>();

    Rivals(Site site) throws Exception {
        clusters.add(Cluster.launch("queues-java", RmKind.JAVA, site));
        clusters.add(Cluster.launch("queues-raddle", Setup.SUBJECT, site));
        try {
            for (Cluster cluster : clusters) {
                cluster.awaitReady();
            }
        } catch (Exception | AssertionError failure) {
            close();
            throw failure;
        }
    }

    List<Cluster> clusters() {
        return clusters;
    }

    <T> Results<T> run(Experiment<T> experiment) throws Exception {
        List<Callable<T>> runs = new ArrayList<>();
        for (Cluster cluster : clusters) {
            runs.add(() -> {
                try (Arena arena = new Arena(cluster)) {
                    return experiment.run(arena, cluster);
                }
            });
        }
        List<T> results = Await.all(runs);
        return new Results<>(results.get(0), results.get(1));
    }

    @Override
    public void close() throws IOException {
        for (Cluster cluster : clusters) {
            cluster.close();
        }
    }
}
