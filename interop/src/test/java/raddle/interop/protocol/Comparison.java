package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertNotNull;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.junit.jupiter.api.BeforeAll;
import raddle.interop.compare.Lineup;
import raddle.interop.compare.Pairing;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.LossyLink;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.Scripts;
import raddle.interop.harness.Site;

/**
 * The base of the scenarios that share four two-node clusters: each RM with each kind of node. Test classes run in
 * order of name, so these come last and the clusters end with the test JVM.
 */
abstract class Comparison {
    static final int MAX_PRIORITY = 10;

    private static final Map<Cluster, LossyLink> LINKS = new HashMap<>();
    private static boolean started;
    private static Lineup lineup;

    @BeforeAll
    static void startClusters() throws Exception {
        if (!started) {
            started = true;
            lineup = new Lineup(Comparison::launch, Pairing.DROP_IN, Pairing.ALL_RADDLE, Pairing.OUR_NODES);
        }
        assertNotNull(lineup, "The clusters failed to start for an earlier test");
    }

    static void compare(Lineup.Scenario scenario) throws Exception {
        lineup.compare(onIdleCluster(scenario));
    }

    static void compareOnStockNodes(Lineup.Scenario scenario) throws Exception {
        lineup.compareOnStockNodes(onIdleCluster(scenario));
    }

    /** What connects the node on HOST_B to its RM. */
    static LossyLink link(Cluster cluster) {
        return LINKS.get(cluster);
    }

    /** While this file exists, a stock node on HOST_B reports itself unhealthy. */
    static Path sickFile(Cluster cluster) {
        return cluster.folder().resolve("sick");
    }

    private static Lineup.Scenario onIdleCluster(Lineup.Scenario scenario) {
        return stage -> {
            stage.cluster().awaitIdle();
            scenario.play(stage);
        };
    }

    private static Cluster launch(Pairing pairing) throws IOException {
        Cluster cluster = Cluster.launch(pairing.name(), pairing.rm(), Site.standard()
                .set("yarn.cluster.max-application-priority", MAX_PRIORITY)
                .set("yarn.resourcemanager.am.max-attempts", 3)
                .set("yarn.webapp.enable-rest-app-submissions", true)
                .set("raddle.audit.containers", true)
                .with(ProxyUserTest.rules())
                .set("yarn.resourcemanager.placement-constraints.handler", "scheduler")
                .set("yarn.resourcemanager.application-timeouts.monitor.interval-ms", 200)
                .set("yarn.resourcemanager.decommissioning-nodes-watcher.poll-interval-secs", 1)
                .set("yarn.nodemanager.resource-monitor.interval-ms", 1000));
        LossyLink link = new LossyLink(cluster.conf().get(YarnConfiguration.RM_RESOURCE_TRACKER_ADDRESS));
        LINKS.put(cluster, link);
        Site second = new Site().set(YarnConfiguration.RM_RESOURCE_TRACKER_ADDRESS, link.address())
                .set("yarn.nodemanager.node-attributes.provider", "config")
                .set("yarn.nodemanager.node-attributes.provider.configured-node-attributes", "disk,STRING,ssd");
        if (pairing.nodes() == NodeKind.STOCK) {
            Path script = Scripts.write(cluster.folder().resolve("health.sh"),
                    "[ ! -e " + sickFile(cluster) + " ] || echo ERROR the fan has stopped");
            second = second.set("yarn.nodemanager.health-checker.script.path", script)
                    .set("yarn.nodemanager.health-checker.interval-ms", 500);
        }
        cluster.addNode(pairing.nodes(), HOST_A, new Site());
        cluster.addNode(pairing.nodes(), HOST_B, second);
        return cluster;
    }
}
