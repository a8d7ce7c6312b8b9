package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import raddle.interop.harness.Cluster;

/** Unmodified Spark on {@code raddle up}, with the settings that command chooses. */
@DisabledIfEnvironmentVariable(named = "INTEROP_SUBJECT", matches = "java")
class SparkOnUpTest {
    private static Cluster cluster;

    @BeforeAll
    static void startCluster() throws Exception {
        cluster = Cluster.up(3);
    }

    @AfterAll
    static void stopCluster() throws IOException {
        cluster.close();
    }

    @Test
    void defaultSubmitsInClusterAndClientModeRunSideBySideAndShowTheirPages() throws Exception {
        SparkJob inCluster = new SparkJob(cluster, "cluster", List.of(), SparkJob.localInput(cluster), "visit");
        SparkJob inClient = new SparkJob(cluster, "client", List.of(), SparkJob.localInput(cluster), "visit");
        inCluster.visitItsPages();
        inClient.visitItsPages();
        ApplicationReport first = inCluster.awaitRightAnswer();
        ApplicationReport second = inClient.awaitRightAnswer();
        assertTrue(first.getLaunchTime() < second.getFinishTime() && second.getLaunchTime() < first.getFinishTime(),
                "One job waited for the other");
        cluster.awaitIdle();
    }

    @Test
    void jobWhoseFirstMasterFailsFinishesOnAnotherHost() throws Exception {
        SparkJob job = new SparkJob(cluster, "cluster", SparkJob.LEAN, SparkJob.localInput(cluster), "fail-first");
        ApplicationReport report = job.awaitRightAnswer();
        assertEquals(2, report.getCurrentApplicationAttemptId().getAttemptId());
        assertNotEquals(nodeOfMaster(report.getApplicationId(), 1), nodeOfMaster(report.getApplicationId(), 2));
    }

    /** The folder of the node that holds the AM's logs. */
    private static Path nodeOfMaster(ApplicationId app, int attempt) throws IOException {
        ContainerId master = ContainerId.newContainerId(ApplicationAttemptId.newInstance(app, attempt), 1);
        try (Stream<Path> nodes = Files.list(cluster.folder().resolve("nodes"))) {
            return nodes.filter(
                    node -> Files.exists(node.resolve("logs/" + app + "/" + master))).findAny().orElseThrow();
        }
    }
}
