package raddle.interop.limits;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.driver.Tokens.decode;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.NMToken;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.security.ContainerTokenIdentifier;
import org.apache.hadoop.yarn.security.NMTokenIdentifier;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import raddle.interop.compare.Fields;
import raddle.interop.compare.Lineup;
import raddle.interop.compare.Pairing;
import raddle.interop.compare.Stage;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Node;
import raddle.interop.harness.Site;

/** Expiry and key rolling, on clusters with short timers. The scenarios mostly wait, so they run side by side. */
class TimerTest {
    private static final int NODE_EXPIRY_MS = 7000;
    /** For AMs and unstarted containers: long enough for a launch on a busy machine. */
    private static final int EXPIRY_MS = 12_000;

    private static Lineup lineup;

    @BeforeAll
    static void startClusters() throws Exception {
        Site site = Site.standard()
                .set("yarn.nm.liveness-monitor.expiry-interval-ms", NODE_EXPIRY_MS)
                .set("yarn.am.liveness-monitor.expiry-interval-ms", EXPIRY_MS)
                .set("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", EXPIRY_MS)
                .set("yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs", keyLife(NODE_EXPIRY_MS))
                .set("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", keyLife(NODE_EXPIRY_MS))
                .set("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", keyLife(EXPIRY_MS));
        lineup = new Lineup(pairing -> {
            Cluster cluster = Cluster.launch("timers-" + pairing.name(), pairing.rm(), site);
            cluster.addNode(pairing.nodes(), HOST_A, new Site());
            cluster.addNode(pairing.nodes(), HOST_B, new Site());
            return cluster;
        }, Pairing.DROP_IN, Pairing.ALL_RADDLE);
        lineup.compare(stage -> {
            for (String host : List.of(HOST_A, HOST_B)) {
                Await.slowly("a first container on " + host, () -> runsAContainer(stage, host));
            }
        });
    }

    @AfterAll
    static void stopClusters() throws IOException {
        lineup.close();
    }

    @Test
    @Execution(ExecutionMode.CONCURRENT)
    void containersKeepLaunchingAcrossTwoKeyRolls() throws Exception {
        lineup.compare(stage -> {
            Master master = stage.unmanaged();
            Set<Integer> containerKeys = new HashSet<>();
            Set<Integer> nodeKeys = new HashSet<>();
            Await.slowly("three keys of each kind for nodes, and a new one for AMs", () -> {
                Container container = master.obtainOn(HOST_A);
                assertEquals(0, master.run(container, "sleep 1").getExitStatus());
                containerKeys.add(
                        decode(container.getContainerToken(), new ContainerTokenIdentifier()).getMasterKeyId());
                for (NMToken token : master.nodeTokens()) {
                    nodeKeys.add(decode(token.getToken(), new NMTokenIdentifier()).getKeyId());
                }
                return containerKeys.size() >= 3 && nodeKeys.size() >= 3 && firstTokenIsRefused(master);
            });
            assertEquals(0, master.run(master.obtainOn(HOST_A), "true").getExitStatus());
            stage.submit(context -> Driver.pin(context, HOST_A)).registered(1);
        });
    }

    @Test
    @Execution(ExecutionMode.CONCURRENT)
    void killedNodeIsLostAndCanReturn() throws Exception {
        lineup.compare(stage -> {
            Node node = stage.cluster().node(HOST_B);
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtainOn(HOST_B));
            master.run(master.obtainOn(HOST_B), "true");
            node.process().close();
            stage.see("told to the AM", master.awaitNodeUpdate(node.id(), NodeState.LOST).getNodeUpdateType());
            assertEquals(ContainerExitStatus.ABORTED, master.awaitCompletion(task.id()).getExitStatus());
            stage.seeAll("lost", Fields.of(stage.cluster().awaitState(node.id(), NodeState.LOST)));
            stage.see("counted", stage.client().getYarnClusterMetrics().getNumLostNodeManagers());
            node.start();
            master.heartbeatWhileStarting(node);
            stage.see("back", master.awaitNodeUpdate(node.id(), NodeState.RUNNING).getNodeUpdateType());
            assertEquals(0, master.run(master.obtainOn(HOST_B), "true").getExitStatus());
            stage.see("counted afterwards", stage.client().getYarnClusterMetrics().getNumLostNodeManagers());
        });
    }

    @Test
    @Execution(ExecutionMode.CONCURRENT)
    void silentMasterExpires() throws Exception {
        lineup.compare(stage -> {
            App app = stage.submit(context -> Driver.pin(context, HOST_A));
            // The first AM goes quiet after registering; the second never registers.
            app.registered(1);
            app.awaitAttempt(1, YarnApplicationAttemptState.FAILED);
            app.amProcess(1).awaitGone();
            ApplicationReport report = app.await(YarnApplicationState.FAILED);
            app.amProcess(2).awaitGone();
            stage.seeAll("report", Fields.read(report, "CurrentApplicationAttemptId", "FinalApplicationStatus"));
        });
    }

    @Test
    @Execution(ExecutionMode.CONCURRENT)
    void unstartedContainerExpiresWithItsToken() throws Exception {
        lineup.compare(stage -> {
            Master master = stage.unmanaged();
            Puppet started = master.start(master.obtainOn(HOST_A));
            Container container = master.obtainOn(HOST_A);
            assertEquals(ContainerExitStatus.ABORTED, master.awaitCompletion(container.getId()).getExitStatus());
            long expiry = decode(container.getContainerToken(), new ContainerTokenIdentifier()).getExpiryTimeStamp();
            master.heartbeatUntil("the token to expire", () -> System.currentTimeMillis() > expiry);
            Exception refusal = stage.seeRefusal("start", () -> master.run(container, "true"));
            assertTrue(refusal.getMessage().contains("expired"), refusal.getMessage());
            assertEquals("alive", started.ask("echo alive"));
        });
    }

    /** In seconds, the least the Java RM accepts: a key takes 1.5 expiries to activate, and must last twice that. */
    private static int keyLife(int expiryMs) {
        return 3 * expiryMs / 1000 + 1;
    }

    /** A JVM's first launch loads many classes, which on a busy machine can outlast the timers. */
    private static boolean runsAContainer(Stage stage, String host) throws Exception {
        try {
            Master master = stage.unmanaged();
            return master.run(master.obtainOn(host), "true").getExitStatus() == 0;
        } catch (YarnException | InvalidToken tooSlow) {
            return false;
        }
    }

    private static boolean firstTokenIsRefused(Master master) {
        // While the token is good, the call is refused for being out of turn.
        AllocateRequest stale = AllocateRequest.newInstance(0, 0, List.of(), List.of(), null);
        return assertThrows(Exception.class, () -> master.protocol().allocate(stale)) instanceof InvalidToken;
    }
}
