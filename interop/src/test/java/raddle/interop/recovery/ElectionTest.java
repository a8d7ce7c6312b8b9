package raddle.interop.recovery;

import static org.apache.hadoop.ha.HAServiceProtocol.HAServiceState.ACTIVE;
import static org.apache.hadoop.ha.HAServiceProtocol.HAServiceState.STANDBY;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.zookeeper.ZKUtil;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import raddle.interop.driver.App;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Driver;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Manager;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Site;
import raddle.interop.harness.ZooKeeperServer;
import raddle.interop.recovery.ZooKeeperLink.Loss;

/** The election and the store in ZooKeeper, with no nodes. Each case has a cluster id of its own. */
@DisabledIfEnvironmentVariable(named = "INTEROP_SUBJECT", matches = "java")
@Execution(ExecutionMode.CONCURRENT)
class ElectionTest {
    private static final int SMALL_BUFFER = 200_000;
    private static ZooKeeperServer zookeeper;

    @BeforeAll
    static void startZooKeeper() throws Exception {
        zookeeper = new ZooKeeperServer("-Djute.maxbuffer=" + SMALL_BUFFER).awaitReady();
    }

    @AfterAll
    static void stopZooKeeper() {
        zookeeper.close();
    }

    @Test
    void javaRmAndRaddleAreNeverActiveTogether() throws Exception {
        try (Cluster cluster = Cluster.prepare("mixed", site(), RmKind.RADDLE, RmKind.JAVA)) {
            Roles roles = new Roles(cluster);
            Manager raddle = cluster.managers().get(0);
            Manager java = cluster.managers().get(1);
            roles.await(raddle.start(), ACTIVE);
            App app = waitingApp(cluster);
            // It reads what raddle put into the lock, and exits if that does not parse.
            roles.await(java.start(), STANDBY);
            java.process().await("it joins", () -> java.process().output().contains("Already in standby state"));
            assertEquals(raddle, roles.awaitActive(cluster.managers()));

            raddle.process().terminate();
            roles.await(java, ACTIVE);
            raddle.start().process().await("it joins", () -> raddle.process().output().contains("rm2 holds the lock"));
            assertEquals(java, roles.awaitActive(cluster.managers()));

            java.kill();
            roles.await(raddle, ACTIVE);
            app.await(YarnApplicationState.ACCEPTED);
        }
    }

    @Test
    void adminsChooseWhenFailoverIsManualAndEachTermReadsTheFilesAgain() throws Exception {
        Site manual = site().set(YarnConfiguration.AUTO_FAILOVER_ENABLED, false);
        try (Cluster cluster = Cluster.prepare("manual", manual, RmKind.RADDLE, RmKind.RADDLE)) {
            Roles roles = new Roles(cluster);
            for (Manager rm : cluster.managers()) {
                roles.await(rm.start(), STANDBY);
            }
            assertEquals(0, Cli.rmadmin(cluster, "-transitionToActive", "rm1"));
            App app = waitingApp(cluster);
            assertNotEquals(0, Cli.rmadmin(cluster, "-transitionToActive", "--forceactive", "rm2"));
            assertEquals(0, Cli.rmadmin(cluster, "-transitionToStandby", "rm1"));

            Path queues = cluster.confFolder().resolve("capacity-scheduler.xml");
            String sound = Files.readString(queues);
            Files.writeString(queues, "<configuration>");
            assertTrue(roles.awaitTrouble(cluster.managers().get(1)).contains("capacity-scheduler.xml"));
            assertNotEquals(0, Cli.rmadmin(cluster, "-transitionToActive", "rm2"));
            Files.writeString(queues, sound.replace("</configuration>",
                    "<property name='yarn.scheduler.capacity.root.default.state' value='STOPPED'/></configuration>"));
            assertEquals(List.of(STANDBY, STANDBY), cluster.managers().stream().map(roles::of).toList());

            assertEquals(0, Cli.rmadmin(cluster, "-transitionToActive", "rm2"));
            app.await(YarnApplicationState.ACCEPTED);
            assertNotEquals("RUNNING", cluster.client().getQueueInfo("default").getQueueState().name());
        }
    }

    @Test
    void writesWhoseFateIsUnknownAreSettledWithoutSteppingDown() throws Exception {
        try (ZooKeeperLink link = new ZooKeeperLink(zookeeper.address());
                Cluster cluster = lone("lossy", site().set("hadoop.zk.address", link.address()))) {
            Manager rm = cluster.managers().get(0).start();
            List<App> apps = new ArrayList<>(List.of(waitingApp(cluster)));
            for (List<Loss> losses : List.of(List.of(Loss.REPLY), List.of(Loss.REQUEST, Loss.REPLY))) {
                link.planned().addAll(losses);
                apps.add(waitingApp(cluster));
                assertNull(link.planned().peek());
            }
            // Within raddle's limit but above this server's, which can only hang up on it.
            String refusal = assertThrows(YarnException.class, () -> new Driver(cluster).submit(context -> context
                    .getAMContainerSpec().setServiceData(Map.of("padding", ByteBuffer.allocate(SMALL_BUFFER)))))
                    .getMessage();
            assertTrue(refusal.contains("jute.maxbuffer"), refusal);
            Await.until("the store to recover", () -> takesWork(cluster, apps));
            assertEquals(1, rm.process().output().lines().filter(line -> line.contains("is now active")).count());

            rm.kill();
            rm.start();
            for (App app : apps) {
                app.await(YarnApplicationState.ACCEPTED);
            }
        }
    }

    @Test
    void leaseOutlastsASilentServerThatTheClientPicksAgain() throws Exception {
        try (ZooKeeperLink link = new ZooKeeperLink(zookeeper.address());
                Cluster cluster = lone("silent", site()
                        .set("hadoop.zk.address", String.join(",", Collections.nCopies(3, link.address())))
                        // The server grants only 10 s, and that is what counts.
                        .set("hadoop.zk.timeout-ms", 60_000))) {
            Manager rm = cluster.managers().get(0).start();
            waitingApp(cluster);
            link.silenceThisConnectionAndTheNext();
            waitingApp(cluster);
            assertFalse(rm.process().output().contains("no longer active"), rm.toString());
        }
    }

    @Test
    void serversAreReachedByNameWhileTheFirstNameServerIsDown() throws Exception {
        String named = zookeeper.address().replace("127.0.0.1", "named-1");
        try (Cluster cluster = lone("late", site().set("hadoop.zk.address", named))) {
            Files.createFile(cluster.folder().resolve("dns.late"));
            cluster.managers().get(0).start();
            waitingApp(cluster);
        }
    }

    @Test
    void writeAfterAnothersClaimIsFencedAndTheTermEnds() throws Exception {
        try (Cluster cluster = lone("fenced", site())) {
            Manager rm = cluster.managers().get(0).start();
            App before = waitingApp(cluster);
            zookeeper.visit(client -> client.setData("/rmstore/raddle/fenced", bytes("raddle store 1\n"), -1));
            App after = waitingApp(cluster);
            assertTrue(rm.process().output().contains("another one has taken over"), rm.toString());
            before.await(YarnApplicationState.ACCEPTED);
            after.await(YarnApplicationState.ACCEPTED);
        }
    }

    @Test
    void storeThatIsDamagedNewerOrForbiddenIsRefused() throws Exception {
        String root = "/rmstore/raddle/refused";
        try (Cluster cluster = lone("refused", site())) {
            Manager rm = cluster.managers().get(0).start();
            String id = waitingApp(cluster).id().toString();
            rm.process().terminate();
            assertExits(rm.start("-D", "hadoop.zk.auth=digest:yarn:wrong"), "same hadoop.zk.auth");

            String record = zookeeper.visit(client -> ZKUtil.listSubTreeBFS(client, root)).stream()
                    .filter(path -> path.endsWith(id)).findFirst().orElseThrow();
            byte[] damaged = zookeeper.visit(client -> client.getData(record, false, null));
            damaged[damaged.length / 2] ^= 1;
            zookeeper.visit(client -> client.setData(record, damaged, -1));
            assertExits(rm.start(), "is damaged: \"" + record);
            assertArrayEquals(damaged, zookeeper.visit(client -> client.getData(record, false, null)));

            var newer = zookeeper.visit(client -> client.setData(root, bytes("raddle store 2\n"), -1));
            assertExits(rm.start(), "has format 2");
            assertEquals(newer, zookeeper.visit(client -> client.exists(root, false)));
        }
    }

    private static Site site() {
        return Site.standard().with(zookeeper.site());
    }

    /** ZKRMStateStore without high availability. */
    private static Cluster lone(String id, Site site) throws Exception {
        return Cluster.prepare(id, site.set(YarnConfiguration.RM_CLUSTER_ID, id), RmKind.RADDLE);
    }

    private static App waitingApp(Cluster cluster) throws Exception {
        return new Driver(cluster).submit();
    }

    private static boolean takesWork(Cluster cluster, List<App> apps) throws Exception {
        try {
            return apps.add(waitingApp(cluster));
        } catch (YarnException notYet) {
            return false;
        }
    }

    private static void assertExits(Manager rm, String reason) throws Exception {
        assertEquals(1, rm.process().awaitExit());
        assertTrue(rm.process().output().contains(reason), rm.process().output());
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
