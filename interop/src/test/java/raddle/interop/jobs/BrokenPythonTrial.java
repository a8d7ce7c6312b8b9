package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.jobs.BrokenPythonTest.SICK;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import raddle.interop.driver.Web;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** Measures a figure in docs/host-health.md. It takes minutes, so it runs only when it is named. */
class BrokenPythonTrial {
    private static final List<String> USERS = List.of("ada", "bo", "cy");
    private static final int JOBS = 6;
    /** Spark's defaults, but for the upload of its jars. */
    private static final List<String> SPARK = SparkJob.LEAN.subList(0, 1);

    @ParameterizedTest
    @ValueSource(ints = {1, 3, 6})
    void sixJobsOfThreeUsers(int atOnce) throws Exception {
        Site settings = Site.minimal()
                .set("yarn.scheduler.capacity.root.queues", "default")
                .set("yarn.scheduler.capacity.root.default.capacity", 100)
                // With the default, one AM at a time would run.
                .set("yarn.scheduler.capacity.maximum-am-resource-percent", 0.5)
                .set("yarn.nodemanager.vmem-check-enabled", false);
        try (Cluster cluster = Cluster.launch("python-trial", Setup.SUBJECT, settings)) {
            BrokenPythonTest.addNodes(cluster);
            int lost = 0;
            for (int first = 0; first < JOBS; first += atOnce) {
                List<SparkJob> jobs = new ArrayList<>();
                for (int number = first; number < first + atOnce; number++) {
                    String user = USERS.get(number % USERS.size());
                    jobs.add(new SparkJob(cluster, user, "cluster", SPARK, SparkJob.localInput(cluster)));
                }
                for (SparkJob job : jobs) {
                    lost += job.succeeds() ? 0 : 1;
                }
            }
            System.out.printf("%d at once: %d of %d lost%n", atOnce, lost, JOBS);
            if (Setup.SUBJECT == RmKind.RADDLE) {
                assertEquals(List.of(SICK), namedHosts(cluster));
                assertTrue(lost <= 1);
            }
        }
    }

    private static List<String> namedHosts(Cluster cluster) throws Exception {
        List<String> named = new ArrayList<>();
        for (JsonNode node : new Web(cluster).json("/api/v1/nodes")) {
            System.out.printf("%s is %s, with %s points%n", node.get("host"), node.get("standing"), node.get("score"));
            if (!node.get("standing").asText().equals("healthy")) {
                named.add(node.get("host").asText());
            }
        }
        return named;
    }
}
