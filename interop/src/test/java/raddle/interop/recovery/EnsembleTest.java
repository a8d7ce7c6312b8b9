package raddle.interop.recovery;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Manager;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Site;
import raddle.interop.harness.ZooKeeperServer;

/** One RM on three ZooKeeper servers. The server that it is connected to fails. */
@DisabledIfEnvironmentVariable(named = "INTEROP_SUBJECT", matches = "java")
class EnsembleTest {
    private static final int TRIALS = Integer.parseInt(System.getenv().getOrDefault("INTEROP_TRIALS", "1"));

    private static List<ZooKeeperServer> servers;
    private static Cluster cluster;
    private static Manager rm;

    /** Something to do to a server. */
    private interface Action {
        void on(ZooKeeperServer server) throws Exception;
    }

    @BeforeAll
    static void startCluster() throws Exception {
        // As in ZooKeeper's sample configuration, with Hadoop's default session timeout.
        servers = ZooKeeperServer.ensemble("tickTime=2000", "initLimit=10", "syncLimit=5");
        Site site = Site.standard().with(servers.get(0).site())
                .set(YarnConfiguration.RM_CLUSTER_ID, "ensemble")
                .set("hadoop.zk.timeout-ms", 10_000)
                .set("hadoop.zk.address",
                        servers.stream().map(ZooKeeperServer::address).collect(Collectors.joining(",")));
        cluster = Cluster.prepare("ensemble", site, RmKind.RADDLE);
        rm = cluster.managers().get(0).start();
    }

    @AfterAll
    static void stopCluster() throws Exception {
        servers.forEach(ZooKeeperServer::close);
        cluster.close();
    }

    @Test
    void frozenFollowerDeposesNoOne() throws Exception {
        assertEquals(0, depositions("follower", "frozen", EnsembleTest::freeze, EnsembleTest::thaw));
    }

    /** The others must elect a new leader before the lease can be renewed. */
    @Test
    void killedLeaderDeposesNoOne() throws Exception {
        assertEquals(0, depositions("leader", "killed", ZooKeeperServer::close, ZooKeeperServer::start));
    }

    /** The others wait 10 s for it, which is longer than the lease, so the RM must step down meanwhile. */
    @Test
    void frozenLeaderEndsTheTermAndLosesNothing() throws Exception {
        assertEquals(TRIALS, depositions("leader", "frozen", EnsembleTest::freeze, EnsembleTest::thaw));
    }

    /** How often the RM stepped down. It must take work during each fault, and keep all of it. */
    private static long depositions(String mode, String fault, Action cause, Action mend) throws Exception {
        long total = 0;
        List<App> apps = new ArrayList<>();
        for (int trial = 1; trial <= TRIALS; trial++) {
            ZooKeeperServer server = connectTo(mode);
            apps.add(new Driver(cluster).submit());
            long before = stepsDown();
            long start = System.nanoTime();
            cause.on(server);
            try {
                apps.add(new Driver(cluster).submit());
                System.out.printf("%s %s, trial %d: a submission took %.1f s%n",
                        fault, mode, trial, (System.nanoTime() - start) / 1e9);
            } finally {
                mend.on(server);
            }
            awaitEnsemble();
            // A server that wakes may still act on what the RM sent it.
            apps.add(new Driver(cluster).submit());
            total += stepsDown() - before;
        }
        for (App app : apps) {
            app.await(YarnApplicationState.ACCEPTED);
        }
        return total;
    }

    /** The client picks a server at random, so this restarts the RM until it picks one in that mode. */
    private static ZooKeeperServer connectTo(String mode) throws Exception {
        awaitEnsemble();
        while (true) {
            cluster.client().getYarnClusterMetrics();
            ZooKeeperServer server = Await.value("the RM's session",
                    () -> servers.stream().filter(one -> one.ask("cons").contains("sid=")).findFirst(),
                    Optional::isPresent).orElseThrow();
            if (server.ask("srvr").contains("Mode: " + mode)) {
                return server;
            }
            rm.process().terminate();
            rm.start();
        }
    }

    private static void awaitEnsemble() throws Exception {
        for (ZooKeeperServer server : servers) {
            server.process().await("it serves", () -> server.ask("srvr").contains("Mode: "));
        }
        // A leader that was frozen still takes itself for one when it wakes.
        Await.until("one leader and two followers",
                () -> servers.stream().filter(server -> server.ask("srvr").contains("Mode: follower")).count() == 2);
    }

    private static long stepsDown() throws Exception {
        return rm.process().output().lines().filter(line -> line.contains("is no longer active")).count();
    }

    private static void freeze(ZooKeeperServer server) throws Exception {
        server.process().signal("STOP");
    }

    private static void thaw(ZooKeeperServer server) throws Exception {
        server.process().signal("CONT");
    }
}
