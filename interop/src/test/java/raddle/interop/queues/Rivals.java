package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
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

    /** One application's user, queue and label. It wants more than there is. */
    record Want(String user, String queue, String label) {
        static Want of(String user, String queue) {
            return new Want(user, queue, null);
        }
    }

    /** The Java RM has settled when this many rounds of heartbeats place nothing more. */
    private static final int QUIET_ROUNDS = 15;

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

    void assertSame(Experiment<List<Object>> experiment) throws Exception {
        Results<List<Object>> seen = run(experiment);
        assertEquals(seen.java().toString(), seen.raddle().toString());
    }

    /**
     * Nothing is placed until all the demand is in. The Java RM waits for the first heartbeat, and does not count users
     * who asked while it had no nodes. raddle does not wait, so its 4 GB nodes join afterwards.
     */
    void assertSameShares(int nodes, Want... wants) throws Exception {
        Results<int[]> held = run((arena, cluster) -> {
            int early = cluster.kind() == RmKind.JAVA ? nodes : 0;
            arena.addNodes(early, 4);
            List<AMRMClient<ContainerRequest>> masters = new ArrayList<>();
            for (Want want : wants) {
                ApplicationId app = arena.submit(want.user(), want.queue());
                AMRMClient<ContainerRequest> master = arena.master(want.user(), app);
                for (int count = 0; count < 100; count++) {
                    master.addContainerRequest(Arena.container(want.label()));
                }
                master.allocate(0);
                masters.add(master);
            }
            arena.addNodes(nodes - early, 4);
            if (cluster.kind() == RmKind.JAVA && cluster.conf().get(YarnConfiguration.RM_SCHEDULER).contains("Fair")) {
                // It takes in demand on a timer, which has run once a new queue has a share.
                String queue = "root.timer" + System.nanoTime();
                arena.verdict("ada", arena.submit("ada", queue));
                Await.until("its timer", () -> cluster.client().getQueueInfo(queue).getCapacity() > 0);
            }
            int[] counts = new int[wants.length];
            for (int quiet = 0; quiet < QUIET_ROUNDS; quiet++) {
                arena.beat();
                for (int index = 0; index < counts.length; index++) {
                    int granted = masters.get(index).allocate(0).getAllocatedContainers().size();
                    counts[index] += granted;
                    quiet = granted > 0 ? 0 : quiet;
                }
            }
            return counts;
        });
        for (int index = 0; index < wants.length; index++) {
            Map<String, Integer> both = Map.of("Java RM", held.java()[index], "raddle", held.raddle()[index]);
            System.out.println("Share of " + wants[index] + ": " + both);
            assertTrue(Math.abs(held.java()[index] - held.raddle()[index]) <= 1, wants[index] + " holds " + both);
        }
    }

    /** Each submission is a user, a queue and perhaps the application's name, between spaces. */
    void assertSameLandings(String... submissions) throws Exception {
        assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            List<Object> landings = new ArrayList<>();
            for (String submission : submissions) {
                String[] words = (submission + " job").split(" ");
                String landing = arena.landing(words[0], words[1], context -> context.setApplicationName(words[2]));
                landings.add("%n%s: %s".formatted(submission, landing));
            }
            return landings;
        });
    }

    @Override
    public void close() throws IOException {
        for (Cluster cluster : clusters) {
            cluster.close();
        }
    }
}
