package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Child;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** Three stock NodeManagers, on one of which executors start and Python is missing. */
class BrokenPythonTest {
    static final String SICK = "127.0.0.4";

    /** In this order the first AM goes to a sound host, and its executor to the sick one. */
    static void addNodes(Cluster cluster) throws Exception {
        Path bin = Files.createDirectory(cluster.folder().resolve("bin"));
        try (Stream<Path> programs = Files.list(Path.of("/usr/bin")).filter(Files::isRegularFile)) {
            for (Path program : programs.filter(path -> !path.toString().contains("python")).toList()) {
                Files.createSymbolicLink(bin.resolve(program.getFileName()), program);
            }
        }
        Site sick = new Site().set("yarn.nodemanager.admin-env", "PATH=" + bin);
        for (String host : List.of(HOST_A, SICK, HOST_B)) {
            cluster.addNode(NodeKind.STOCK, host, host.equals(SICK) ? sick : new Site());
            cluster.awaitReady();
        }
    }

    private static JsonNode why(Cluster cluster, String host) throws Exception {
        return new Web(cluster).json("/api/v1/hosts/" + host);
    }

    @Test
    void theRetryKeepsOffTheHostWhichIsBlamedMost() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "the Java RM keeps no standings");
        Site settings = Site.standard().set("raddle.health.mode", "enforce");
        try (Cluster cluster = Cluster.launch("broken-python", Setup.SUBJECT, settings)) {
            addNodes(cluster);
            ApplicationReport report =
                    new SparkJob(cluster, "cluster", SparkJob.LEAN, SparkJob.localInput(cluster)).awaitRightAnswer();
            assertEquals(2, report.getCurrentApplicationAttemptId().getAttemptId());
            assertTrue(why(cluster, SICK).get("score").asDouble() > 3);
            for (String sound : List.of(HOST_A, HOST_B)) {
                assertTrue(why(cluster, sound).get("score").asDouble() < why(cluster, SICK).get("score").asDouble());
            }
            assertTypoIsExplainedAndBlamesNoHost(cluster);
        }
    }

    private static void assertTypoIsExplainedAndBlamesNoHost(Cluster cluster) throws Exception {
        cluster.raddle("host", "quarantine", SICK).awaitSuccess();
        double before = pointsOfSoundHosts(cluster);
        List<String> settings =
                Stream.concat(SparkJob.LEAN.stream(), Stream.of("spark.yarn.maxAppAttempts=1")).toList();
        assertFalse(new SparkJob(cluster, "cluster", settings, SparkJob.localInput(cluster), "typo").succeeds());
        Child why = cluster.raddle("why", cluster.client().getApplications().stream()
                .map(ApplicationReport::getApplicationId).max(Comparator.naturalOrder()).orElseThrow());
        why.awaitSuccess();
        List<String> lines = why.output().lines().toList();
        assertEquals("Cause: ModuleNotFoundError: No module named 'nunpy'", lines.get(1));
        assertTrue(lines.size() < 15, why.output());
        assertTrue(pointsOfSoundHosts(cluster) <= before);
    }

    private static double pointsOfSoundHosts(Cluster cluster) throws Exception {
        return why(cluster, HOST_A).get("score").asDouble() + why(cluster, HOST_B).get("score").asDouble();
    }

    @Test
    void anOperatorsProbeFindsTheHostBeforeAnyJobDoes() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "the Java RM has no probes");
        Site settings = Site.standard()
                .set("raddle.health.mode", "enforce")
                .set("raddle.probe.user", System.getProperty("user.name"))
                .set("raddle.probe.command", "python3 -c 'print(\"it works\")'");
        try (Cluster cluster = Cluster.launch("probed-python", Setup.SUBJECT, settings)) {
            addNodes(cluster);
            for (String host : List.of(HOST_A, SICK, HOST_B)) {
                Await.until("the probe of " + host, () -> why(cluster, host).get("probe").isObject());
            }
            assertEquals("quarantined", why(cluster, SICK).get("standing").asText());
            assertTrue(why(cluster, SICK).at("/probe/error").asText().endsWith("python3: command not found"));
            assertTrue(why(cluster, HOST_A).at("/probe/error").isNull());
            assertEquals(List.of(), cluster.client().getApplications());
        }
    }
}
