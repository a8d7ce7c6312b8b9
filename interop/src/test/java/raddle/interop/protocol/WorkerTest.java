package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.nio.file.Files;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.compare.Stage;
import raddle.interop.driver.App;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Driver;
import raddle.interop.driver.FakeNode;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.LossyLink;
import raddle.interop.harness.Node;
import raddle.interop.harness.Site;

/** What happens to work on a stock NodeManager that fails or is taken out. A lost one is in {@code TimerTest}. */
class WorkerTest extends Comparison {
    /** An application with one container running on the node that the scenario upsets. */
    private record Tenant(Stage stage, Node node, Master master, Puppet task) {
        /** Notes the node's report, and notes and returns what the AM is told of it. */
        NodeReport seeNode(String label, NodeState state) throws Exception {
            stage.seeAll(label, Fields.read(stage.cluster().awaitState(node.id(), state), "RackName", "HealthReport"));
            NodeReport update = master.awaitNodeUpdate(node.id(), state);
            stage.seeAll(label + ", told to the AM", Fields.read(update, "NodeUpdateType", "HealthReport"));
            return update;
        }

        void assertTaskAborted() throws Exception {
            assertEquals(ContainerExitStatus.ABORTED, master.awaitCompletion(task.id()).getExitStatus());
        }

        void assertNodeRunsWork() throws Exception {
            assertEquals(0, master.run(master.obtainOn(HOST_B), "true").getExitStatus());
        }

        void startNodeAgain() throws Exception {
            node.start();
            stage.cluster().awaitReady();
        }
    }

    /** What is done to a tenant's node. */
    private interface Upset {
        void play(Stage stage, Tenant tenant) throws Exception;
    }

    @Test
    void restartedNodeLosesItsContainers() throws Exception {
        compareUpset((stage, tenant) -> {
            tenant.node.process().close();
            tenant.node.start();
            tenant.node.process().await("it registers", () -> tenant.master.heartbeat().getCompletedContainersStatuses()
                    .size() == 1);
            tenant.assertTaskAborted();
            tenant.assertNodeRunsWork();
            stage.see("node tokens", tenant.master.nodeTokens().size());
            stage.seeAll("afterwards", Fields.of(stage.cluster().awaitState(tenant.node.id(), NodeState.RUNNING)));
        });
    }

    @Test
    void stoppedNodeIsShutDownAndRetriesUseTheOnlyOneLeft() throws Exception {
        compareUpset((stage, tenant) -> {
            tenant.node.process().terminate();
            tenant.seeNode("stopped", NodeState.SHUTDOWN);
            // The status depends on whether the node reported its own kill before it left.
            assertNotEquals(0, tenant.master.awaitCompletion(tenant.task.id()).getExitStatus());
            stage.see("nodes left", tenant.master.heartbeat().getNumClusterNodes());
            App onTheLastNode = stage.submit();
            onTheLastNode.amProcess(1).exit(1);
            assertEquals(HOST_A, onTheLastNode.amProcess(2).host());
            tenant.startNodeAgain();
            tenant.assertNodeRunsWork();
        });
    }

    @Test
    void unhealthyNodeLosesItsContainersAndRecovers() throws Exception {
        compareUpset((stage, tenant) -> {
            Files.createFile(sickFile(stage.cluster()));
            tenant.seeNode("sick", NodeState.UNHEALTHY);
            tenant.assertTaskAborted();
            tenant.task.awaitGone();
            stage.see("counted", stage.client().getYarnClusterMetrics().getNumUnhealthyNodeManagers());
            Files.delete(sickFile(stage.cluster()));
            tenant.seeNode("recovered", NodeState.RUNNING);
            tenant.assertNodeRunsWork();
        });
    }

    @Test
    void masterOnAFailedNodeDoesNotUseUpAnAttempt() throws Exception {
        compareUpset((stage, tenant) -> {
            App app = stage.submit(context -> {
                Driver.pin(context, HOST_B);
                context.setMaxAppAttempts(2);
            });
            app.registered(1);
            app.amProcess(1).exit(1);
            app.registered(2);
            Files.createFile(sickFile(stage.cluster()));
            app.awaitAttempt(2, YarnApplicationAttemptState.FAILED);
            Files.delete(sickFile(stage.cluster()));
            app.registered(3);
        });
    }

    @Test
    void lostAndRepeatedHeartbeatsLoseAndDoubleNothing() throws Exception {
        compareUpset((stage, tenant) -> {
            Master master = tenant.master;
            LossyLink link = link(stage.cluster());
            link.setLossy(true);
            List<Container> containers = master.obtain(master.requestOn(HOST_B), 6);
            for (int status = 0; status < containers.size(); status++) {
                assertEquals(status, master.run(containers.get(status), "exit " + status).getExitStatus());
            }
            // The order to kill is sent once, in a reply that is lost.
            master.rm().releaseAssignedContainer(tenant.task.id());
            tenant.assertTaskAborted();
            tenant.task.awaitGone();
            tenant.assertNodeRunsWork();
            assertTrue(link.losses() >= 10, "losses: " + link.losses());
            assertEquals(8, master.granted().size());
            assertEquals(8, master.completed().size());
            stage.cluster().awaitIdle();
        });
    }

    @Test
    void excludedNodeIsDecommissionedAndCanReturn() throws Exception {
        compareUpset((stage, tenant) -> {
            refresh(stage, "exclude", "# for repair\n" + HOST_B);
            tenant.seeNode("excluded", NodeState.DECOMMISSIONED);
            tenant.assertTaskAborted();
            tenant.node.process().awaitExit();
            assertEquals(NodeAction.SHUTDOWN,
                    new FakeNode(stage.cluster(), tenant.node.id()).register(1024).getNodeAction());
            refresh(stage, "exclude", "");
            tenant.startNodeAgain();
            tenant.assertNodeRunsWork();
        });
    }

    @Test
    void onlyIncludedNodesAreAdmitted() throws Exception {
        compareUpset((stage, tenant) -> {
            FakeNode stranger = new FakeNode(stage.cluster(), NodeId.newInstance("127.0.0.9", 4));
            refresh(stage, "include", HOST_A + " " + HOST_B);
            assertEquals(NodeAction.SHUTDOWN, stranger.register(1024).getNodeAction());
            tenant.assertNodeRunsWork();
            refresh(stage, "include", HOST_A);
            tenant.seeNode("left out", NodeState.SHUTDOWN);
            tenant.assertTaskAborted();
        });
    }

    @Test
    void drainWaitsForContainersAndThenForTheirApplication() throws Exception {
        compareUpset((stage, tenant) -> {
            Master master = tenant.master;
            refresh(stage, "exclude", HOST_B, "-g", "600", "-server");
            assertEquals(600, tenant.seeNode("draining", NodeState.DECOMMISSIONING).getDecommissioningTimeout());
            for (Container container : master.obtain(master.request().build(), 4)) {
                assertEquals(HOST_A, container.getNodeId().getHost());
            }
            tenant.task.exit(0);
            assertEquals(0, master.awaitCompletion(tenant.task.id()).getExitStatus());
            awaitHeartbeats(stage.cluster(), 15);
            NodeReport empty = stage.cluster().awaitState(tenant.node.id(), NodeState.DECOMMISSIONING);
            stage.differs("size", empty.getCapability().getMemorySize(), 0L, (long) Site.NODE_MB);
            master.finish(FinalApplicationStatus.SUCCEEDED, "");
            assertEquals(0, Cli.rmadmin(stage.cluster(), "-refreshNodes", "-g", "600", "-client"));
            stage.cluster().awaitState(tenant.node.id(), NodeState.DECOMMISSIONED);
        });
    }

    @Test
    void drainEndsAtItsTimeout() throws Exception {
        compareUpset((stage, tenant) -> {
            long start = System.nanoTime();
            refresh(stage, "exclude", HOST_B, "-g", "2", "-server");
            tenant.seeNode("drained", NodeState.DECOMMISSIONED);
            assertTrue(System.nanoTime() - start > TimeUnit.MILLISECONDS.toNanos(1900));
            tenant.assertTaskAborted();
        });
    }

    @Test
    void drainingNodeCanBeRecommissioned() throws Exception {
        compareUpset((stage, tenant) -> {
            refresh(stage, "exclude", HOST_B, "-g", "600", "-server");
            tenant.seeNode("draining", NodeState.DECOMMISSIONING);
            refresh(stage, "exclude", "", "-g", "600", "-server");
            stage.differs("timeout", tenant.seeNode("back", NodeState.RUNNING).getDecommissioningTimeout(), 600, null);
            tenant.assertNodeRunsWork();
            assertEquals("alive", tenant.task.ask("echo alive"));
        });
    }

    private static void compareUpset(Upset upset) throws Exception {
        compareOnStockNodes(stage -> {
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtainOn(HOST_B));
            awaitHeartbeats(stage.cluster(), 2);
            Node node = stage.cluster().node(HOST_B);
            try {
                upset.play(stage, new Tenant(stage, node, master, task));
            } finally {
                heal(stage, node);
            }
        });
    }

    private static void heal(Stage stage, Node node) throws Exception {
        link(stage.cluster()).setLossy(false);
        Files.deleteIfExists(sickFile(stage.cluster()));
        boolean hasLeft = stage.cluster().report(node.id()).orElseThrow().getNodeState().isInactiveState();
        if (hasLeft) {
            node.process().close();
        }
        Files.writeString(stage.cluster().folder().resolve("include"), "");
        refresh(stage, "exclude", "");
        if (hasLeft) {
            node.start();
        }
        stage.cluster().awaitReady();
    }

    private static void awaitHeartbeats(Cluster cluster, int count) throws Exception {
        int wanted = link(cluster).calls() + count;
        Await.until(count + " heartbeats", () -> link(cluster).calls() > wanted);
    }

    /** Rewrites a host list and runs {@code yarn rmadmin -refreshNodes}. */
    private static void refresh(Stage stage, String list, String hosts, String... options) throws Exception {
        Files.writeString(stage.cluster().folder().resolve(list), hosts + "\n");
        String[] arguments = Stream.concat(Stream.of("-refreshNodes"), Stream.of(options)).toArray(String[]::new);
        assertEquals(0, Cli.rmadmin(stage.cluster(), arguments));
    }
}
