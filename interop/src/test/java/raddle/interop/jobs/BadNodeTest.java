package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Node;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** Three stock NodeManagers: one is sound, one dies without a word, and one refuses every start. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class BadNodeTest {
    private static final String CLOCK_IS_FAST = "127.0.0.4";

    private static Cluster cluster;
    private static Node dying;

    @BeforeAll
    static void startCluster() throws Exception {
        cluster = Cluster.launch("bad-nodes", Setup.SUBJECT, Site.standard()
                .set("raddle.health.mode", "enforce")
                .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 1000));
        Files.createFile(Files.createDirectory(cluster.folder().resolve(CLOCK_IS_FAST)).resolve("clock.fast"));
        cluster.addNode(NodeKind.STOCK, HOST_A, new Site());
        dying = cluster.addNode(NodeKind.STOCK, HOST_B, new Site());
        // An executor fits there and an AM does not, so the RM's own launch gives nothing away.
        cluster.addNode(NodeKind.STOCK, CLOCK_IS_FAST, new Site().set("yarn.nodemanager.resource.memory-mb", 1024));
        cluster.awaitReady();
    }

    @AfterAll
    static void stopCluster() throws IOException {
        cluster.close();
    }

    /** Prints the figure in docs/host-health.md. */
    @Test
    @Order(1)
    void sparkFinishesBesideADeadNodeAndOneThatRefusesStarts() throws Exception {
        boolean isRaddle = Setup.SUBJECT == RmKind.RADDLE;
        dying.process().signal("STOP");
        Await.until("the node to be silent", () -> !isRaddle || why(HOST_B).at("/nodes/0/silent_ms").isNumber());
        List<String> settings = new ArrayList<>(SparkJob.LEAN);
        settings.add("spark.driver.memory=1g");
        ApplicationReport report = new SparkJob(cluster, "cluster", settings, SparkJob.localInput(cluster))
                .awaitRightAnswer();
        System.out.printf("Spark beside bad nodes: %d ms%n", report.getFinishTime() - report.getStartTime());

        assertEquals(1, report.getCurrentApplicationAttemptId().getAttemptId());
        if (isRaddle) {
            assertEquals(0, cluster.report(dying.id()).orElseThrow().getNumContainers());
            String log = cluster.node(CLOCK_IS_FAST).process().output();
            assertTrue(log.contains("This token is expired"));
            assertFalse(log.contains("_01_000003"), "The replacement went there too");
        }
    }

    @Test
    @Order(2)
    void theThirdApplicationThatIsRefusedCountsAgainstTheHost() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "the Java RM keeps no standings");
        Driver driver = new Driver(cluster);
        // Spark was the first.
        for (int more = 0; more < 2; more++) {
            assertEquals(0, why(CLOCK_IS_FAST).get("evidence").size());
            Master master = driver.unmanaged();
            Container refused = master.obtainOn(CLOCK_IS_FAST);
            assertThrows(YarnException.class, () -> master.run(refused, "true"));
            master.rm().releaseAssignedContainer(refused.getId());
            assertEquals(0, master.run(master.obtain(), "true").getExitStatus());
        }
        Await.until("the host to be blamed",
                () -> why(CLOCK_IS_FAST).get("common_error").asText().startsWith("containers never start there"));
        driver.killAll();
    }

    @Test
    @Order(3)
    void silentNodeServesAgainAndItsSuccessorOnANewPortTakesOver() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "the Java RM keeps no standings");
        Driver driver = new Driver(cluster);
        Master master = driver.unmanaged();
        dying.process().signal("CONT");
        assertEquals(0, master.run(master.obtainOn(HOST_B), "true").getExitStatus());

        dying.process().close();
        cluster.nodes().remove(dying);
        Node successor = cluster.addNode(NodeKind.STOCK, HOST_B, new Site());
        master.heartbeatWhileStarting(successor);
        for (Container container : master.obtain(master.requestOn(HOST_B), 3)) {
            assertEquals(successor.id(), container.getNodeId());
        }
        driver.submit(context -> Driver.pin(context, HOST_B)).registered(1);
        assertEquals(0, why(HOST_B).get("evidence").size());
        driver.killAll();
    }

    private static JsonNode why(String host) throws Exception {
        return new Web(cluster).json("/api/v1/hosts/" + host);
    }
}
