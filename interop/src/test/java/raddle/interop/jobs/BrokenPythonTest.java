package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** Three stock NodeManagers, on one of which executors start and Python does not. */
class BrokenPythonTest {
    private static final String SICK = "127.0.0.4";

    /** In this order the first AM goes to a sound host, and its executor to the sick one. */
    private static void addNodes(Cluster cluster) throws Exception {
        Path bin = Files.createDirectory(cluster.folder().resolve("bin"));
        Files.writeString(bin.resolve("python3"), "#!/bin/sh\necho 'python3: not found' >&2\nexit 127\n");
        Files.setPosixFilePermissions(bin.resolve("python3"), PosixFilePermissions.fromString("rwxr-xr-x"));
        Site sick = new Site().set("yarn.nodemanager.admin-env", "PATH=" + bin + ":$PATH");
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
        }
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
            assertTrue(why(cluster, SICK).at("/probe/error").asText().endsWith("python3: not found"));
            assertTrue(why(cluster, HOST_A).at("/probe/error").isNull());
            assertEquals(List.of(), cluster.client().getApplications());
        }
    }
}
