package raddle.interop.recovery;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.util.List;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import raddle.interop.driver.App;
import raddle.interop.driver.Cli;
import raddle.interop.harness.Child;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Manager;
import raddle.interop.harness.RmKind;

/** {@code raddle serve --state} is restarted under one Spark job, which spans every case. */
@DisabledIfEnvironmentVariable(named = "INTEROP_SUBJECT", matches = "java")
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class RestartTest {
    private static Cluster cluster;
    private static Manager rm;
    private static Workload work;

    @BeforeAll
    static void startWork() throws Exception {
        cluster = Cluster.prepare("restart", Workload.site().set("yarn.node-labels.enabled", true), RmKind.RADDLE);
        rm = cluster.managers().get(0);
        start();
        work = new Workload(cluster);
    }

    @AfterAll
    static void stopCluster() throws Exception {
        cluster.close();
    }

    @Test
    @Order(1)
    void whatWasAcknowledgedSurvivesKill() throws Exception {
        assertEquals(0, Cli.rmadmin(cluster, "-addToClusterNodeLabels", "kept"));
        App latest = work.driver().submitUnchecked(context -> {});
        rm.kill();
        work.endSome();
        start();
        latest.registered(latest.await(YarnApplicationState.ACCEPTED).getCurrentApplicationAttemptId().getAttemptId());
        latest.kill();
        assertEquals("kept", cluster.client().getClusterNodeLabels().get(0).getName());
        work.checkNothingWasLost();
    }

    @Test
    @Order(2)
    void nothingIsPlacedUntilTheLastNodeIsBack() throws Exception {
        Child late = cluster.node(HOST_A).process();
        work.endSome();
        late.signal("STOP");
        rm.kill();
        start();
        cluster.awaitState(cluster.node(HOST_B).id(), NodeState.RUNNING);
        App small = work.driver().submit();
        assertEquals(List.of(), cluster.client().getContainers(small.attempt(1)));
        late.signal("CONT");
        small.amProcess(1);
        small.kill();
        work.checkNothingWasLost();
    }

    @Test
    @Order(3)
    void restartsInQuickSuccessionLoseNothing() throws Exception {
        rm.process().terminate();
        work.endSome();
        start();
        cluster.client().getYarnClusterMetrics();
        rm.kill();
        start();
        work.checkNothingWasLost();
    }

    @Test
    @Order(4)
    void sparkFinishesOnItsFirstAttempt() throws Exception {
        work.finish();
    }

    private static void start() throws Exception {
        rm.start("--state", cluster.folder().resolve("state").toString());
    }
}
