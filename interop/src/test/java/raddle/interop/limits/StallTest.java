package raddle.interop.limits;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static raddle.interop.harness.Cluster.HOST_A;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.net.ScriptBasedMapping;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerResponse;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.driver.FakeNode;
import raddle.interop.driver.Master;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Scripts;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** Things outside the RM that hang or fail must hold up nothing else. Racks come from a script here. */
class StallTest {
    private static final String SCRIPT_FAILS = "127.0.0.7";
    private static final String SCRIPT_HANGS = "127.0.0.8";
    private static final String DEAD_HOST = "127.0.0.9";

    private static Path scriptHung;
    private static Cluster cluster;

    private Driver driver;

    @BeforeAll
    static void startCluster() throws Exception {
        Path folder = Setup.newFolder("topology");
        scriptHung = folder.resolve("hung");
        Path script = Scripts.write(folder.resolve("racks.sh"), """
                for host; do
                  case $host in
                    %s) exit 1 ;;
                    %s) touch %s; sleep 600 ;;
                    %s) echo /rack-a ;;
                    *) echo /default-rack ;;
                  esac
                done""".formatted(SCRIPT_FAILS, SCRIPT_HANGS, scriptHung, HOST_A));
        cluster = Cluster.start("stalls", Setup.SUBJECT, NodeKind.STOCK, Site.standard()
                .set("net.topology.node.switch.mapping.impl", ScriptBasedMapping.class.getName())
                .set("net.topology.script.file.name", script)
                // What hangs must go on hanging until the test is over.
                .set("raddle.topology.script-timeout", "10m")
                .set("yarn.client.nodemanager-connect.max-wait-ms", 600_000), HOST_A);
    }

    @AfterAll
    static void stopCluster() throws IOException {
        cluster.close();
    }

    @BeforeEach
    void connect() throws IOException {
        driver = new Driver(cluster);
    }

    @AfterEach
    void killApplications() throws Exception {
        driver.killAll();
    }

    @Test
    void scriptGivesTheRack() throws Exception {
        assertEquals("/rack-a", cluster.awaitState(cluster.node(HOST_A).id(), NodeState.RUNNING).getRackName());
        Master master = driver.unmanaged();
        Container container =
                master.obtain(master.request().racks(new String[] {"/rack-a"}).relaxLocality(false).build());
        assertEquals(HOST_A, container.getNodeId().getHost());
    }

    @Test
    void failingScriptGivesTheDefaultRack() throws Exception {
        FakeNode node = new FakeNode(cluster, NodeId.newInstance(SCRIPT_FAILS, 1));
        node.register(1024);
        assertEquals("/default-rack", cluster.awaitState(node.id(), NodeState.RUNNING).getRackName());
        node.unregister();
    }

    @Test
    void hangingScriptStallsNothingElse() throws Exception {
        Future<?> stuck = registerInTheBackground(SCRIPT_HANGS);
        Await.until("the script to hang", () -> Files.exists(scriptHung));
        assertClusterWorks("127.0.0.10");
        assertFalse(stuck.isDone());
    }

    @Test
    void hangingNameLookUpStallsNothingElse() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "a JVM with a hosts file looks no name up");
        // raddle gives a look-up up after some seconds, which a busy machine may need for one call.
        Await.until("a registration to overtake one whose look-up hangs", () -> {
            String host = "slow-dns-" + UUID.randomUUID() + ".test";
            Future<?> stuck = registerInTheBackground(host);
            Await.until("the look-up to hang", () -> Files.exists(cluster.folder().resolve(host)));
            FakeNode unresolvable = new FakeNode(cluster, NodeId.newInstance("unknown.test", 1));
            assertEquals(NodeAction.NORMAL, unresolvable.register(1024).getNodeAction());
            unresolvable.unregister();
            return !stuck.isDone();
        });
        assertClusterWorks("127.0.0.11");
    }

    @Test
    void launchesHangingOnADeadHostDelayNoOther() throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE, "the Java RM has 50 launcher threads");
        // The kernel takes connections to this socket, and nothing ever answers them.
        try (ServerSocket silent = new ServerSocket(0, 100, InetAddress.getByName(DEAD_HOST))) {
            FakeNode dead = new FakeNode(cluster, NodeId.newInstance(DEAD_HOST, silent.getLocalPort()));
            dead.register(65_536);
            List<App> hanging = new ArrayList<>();
            while (hanging.size() < 60) {
                hanging.add(driver.submit(context -> Driver.pin(context, DEAD_HOST)));
            }
            Await.until("60 launches", () -> {
                dead.heartbeat(0);
                return cluster.report(dead.id()).orElseThrow().getNumContainers() == 60;
            });
            assertClusterWorks("127.0.0.12");
            for (App app : hanging) {
                assertEquals(YarnApplicationAttemptState.ALLOCATED,
                        app.attemptReport(1).getYarnApplicationAttemptState());
            }
            dead.unregister();
        }
    }

    /** A new node can join, and an application can run a container and finish. */
    private void assertClusterWorks(String newHost) throws Exception {
        FakeNode newcomer = new FakeNode(cluster, NodeId.newInstance(newHost, 1));
        assertEquals(NodeAction.NORMAL, newcomer.register(1024).getNodeAction());
        newcomer.unregister();
        Master master = driver.submit(context -> Driver.pin(context, HOST_A)).registered(1);
        assertEquals(0, master.run(master.obtainOn(HOST_A), "true").getExitStatus());
        master.finish(FinalApplicationStatus.SUCCEEDED, "");
        master.app().await(YarnApplicationState.FINISHED);
    }

    private static Future<?> registerInTheBackground(String host) {
        // A user of its own gives the node a connection of its own, as on a real cluster.
        PrivilegedExceptionAction<RegisterNodeManagerResponse> register =
                () -> new FakeNode(cluster, NodeId.newInstance(host, 1)).register(1024);
        FutureTask<?> call = new FutureTask<>(() -> UserGroupInformation.createRemoteUser(host).doAs(register));
        Thread thread = new Thread(call);
        thread.setDaemon(true);
        thread.start();
        return call;
    }
}
