package raddle.interop.recovery;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.Site;
import raddle.interop.jobs.SparkJob;

/** Work that must not notice an RM's going: a Spark job, and containers on a stock node and a built-in one. */
final class Workload {
    private static final List<String> HOSTS = List.of(HOST_A, HOST_B);
    private static final int EXIT_STATUS = 7;

    private final Cluster cluster;
    private final Driver driver;
    private final SparkJob spark;
    private final App app;
    private final Master master;
    private final Puppet masterProcess;
    private final List<Puppet> lasting = new ArrayList<>();
    private final List<Puppet> passing = new ArrayList<>();
    private final Map<App, ApplicationReport> ended = new HashMap<>();

    /** Returns once everything runs. */
    Workload(Cluster cluster) throws Exception {
        this.cluster = cluster;
        cluster.addNode(NodeKind.STOCK, HOST_A, new Site());
        cluster.addNode(NodeKind.BUILT_IN, HOST_B, new Site());
        spark = new SparkJob(cluster, "cluster", SparkJob.LEAN, SparkJob.localInput(cluster), "hold");
        cluster.awaitNodes();
        driver = new Driver(cluster);
        app = driver.submit();
        master = app.registered(1);
        masterProcess = app.amProcess(1);
        for (String host : HOSTS) {
            lasting.add(master.start(master.obtainOn(host)));
        }
        lasting.add(masterProcess);
        startMore();
        spark.awaitHolding();
    }

    static Site site() {
        return Site.standard()
                .set("yarn.scheduler.capacity.maximum-am-resource-percent", 1)
                // So long that a test fails unless scheduling resumes when the nodes are back.
                .set("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", 600_000);
    }

    Driver driver() {
        return driver;
    }

    /** Has a container end on each node. It needs no RM, so it can happen while there is none. */
    void endSome() throws Exception {
        for (Puppet puppet : passing) {
            puppet.exit(EXIT_STATUS);
            puppet.awaitGone();
        }
    }

    /** Call after {@link #endSome} and the RM's return. */
    void checkNothingWasLost() throws Exception {
        for (Puppet puppet : passing) {
            assertEquals(EXIT_STATUS, master.awaitCompletion(puppet.id()).getExitStatus());
        }
        Set<ContainerId> alive = new HashSet<>();
        for (Puppet puppet : lasting) {
            assertEquals("alive", puppet.ask("echo alive"));
            alive.add(puppet.id());
        }
        Await.value("the RM to list " + alive, () -> cluster.client().getContainers(app.attempt(1)).stream()
                .map(ContainerReport::getContainerId).toList(), listed -> alive.equals(Set.copyOf(listed)));
        assertEquals(app.attempt(1), app.await(YarnApplicationState.RUNNING).getCurrentApplicationAttemptId());
        for (Map.Entry<App, ApplicationReport> entry : ended.entrySet()) {
            assertEquals(outcome(entry.getValue()), outcome(entry.getKey().report()));
        }
        Await.until("nodes and applications to count the same memory", this::booksAgree);
        startMore();
    }

    /** Lets Spark obtain one more executor and finish. */
    void finish() throws Exception {
        spark.release();
        assertEquals(1, spark.awaitRightAnswer().getCurrentApplicationAttemptId().getAttemptId());
        master.finish(FinalApplicationStatus.SUCCEEDED, "done");
        masterProcess.exit(0);
        app.await(YarnApplicationState.FINISHED);
        driver.killAll();
        cluster.awaitIdle();
    }

    /** New containers for the old application, and a new application that is launched and then killed. */
    private void startMore() throws Exception {
        passing.clear();
        for (String host : HOSTS) {
            passing.add(master.start(master.obtainOn(host)));
        }
        List<ContainerId> ids = master.granted().stream().map(Container::getId).toList();
        assertEquals(ids.size(), Set.copyOf(ids).size(), "An id was repeated: " + ids);
        App brief = driver.submit();
        assertTrue(ended.keySet().stream().noneMatch(earlier -> earlier.id().equals(brief.id())));
        Puppet process = brief.amProcess(1);
        brief.kill();
        process.awaitGone();
        ended.put(brief, brief.report());
    }

    private boolean booksAgree() throws Exception {
        long onNodes = cluster.client().getNodeReports(NodeState.RUNNING).stream()
                .mapToLong(node -> node.getUsed().getMemorySize()).sum();
        long ofApps = cluster.client().getApplications(EnumSet.of(YarnApplicationState.RUNNING)).stream()
                .mapToLong(it -> it.getApplicationResourceUsageReport().getUsedResources().getMemorySize()).sum();
        // Spark's AM and executor take 896 MB each.
        return onNodes == ofApps && ofApps == 2 * 896 + lasting.size() * Driver.SMALL.getMemorySize();
    }

    private static List<Object> outcome(ApplicationReport report) {
        return List.of(report.getYarnApplicationState(), report.getFinalApplicationStatus(), report.getDiagnostics(),
                report.getUser(), report.getStartTime(), report.getFinishTime());
    }
}
