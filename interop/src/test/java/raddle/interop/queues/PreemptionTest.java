package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Site;
import raddle.interop.queues.Rivals.Results;

/** Queue a has filled the cluster, and queue b wants its half, on the Java RM and on raddle. */
class PreemptionTest {
    private static final String KEYS = "yarn.resourcemanager.monitor.capacity.preemption.";

    private static Rivals rivals;

    @BeforeAll
    static void start() throws Exception {
        String queues = "yarn.scheduler.capacity.root.";
        rivals = new Rivals(Site.standard()
                .set("yarn.scheduler.minimum-allocation-mb", Arena.GB)
                .set("yarn.resourcemanager.scheduler.monitor.enable", true)
                .set(KEYS + "max_wait_before_kill", 2000)
                .set(KEYS + "monitoring_interval", 300)
                .set(KEYS + "natural_termination_factor", 1)
                .set(KEYS + "total_preemption_per_round", 1)
                .set(KEYS + "intra-queue-preemption.enabled", true)
                .set(queues + "queues", "a,b,default")
                .set(queues + "default.capacity", 0)
                .set(queues + "default.disable_preemption", true)
                .set(queues + "a.capacity", 50)
                .set(queues + "a.user-limit-factor", 10)
                .set(queues + "b.capacity", 50)
                .set(queues + "b.intra-queue-preemption.disable_preemption", true));
    }

    @AfterAll
    static void stop() throws Exception {
        rivals.close();
    }

    @Test
    void victimsHearAndReadTheSameAsUnderTheJavaRm() throws Exception {
        Results<Map<String, Object>> seen = rivals.run((arena, cluster) -> {
            arena.addNodes(4, 4);
            Tenant victim = Tenant.filling(arena, 2, 8);
            Tenant owed = new Tenant(arena, "b", 2, 4);
            Await.until("b to have its half", () -> {
                arena.beat();
                return victim.call().lost.size() >= 4 & owed.call().granted == 4;
            });
            Map<String, Object> facts = counts(cluster, victim.app);
            facts.put("contracts", victim.contracts);
            facts.put("ends", victim.ends());
            return facts;
        });
        assertEquals(seen.java(), seen.raddle());
    }

    @Test
    void largeRequestsAreServedByKillingOnlyWhatTheyNeed() throws Exception {
        try (Arena arena = new Arena(rivals.clusters().get(1))) {
            arena.addNodes(10, 10);
            Tenant victim = Tenant.filling(arena, 1, 100);
            Tenant owed = new Tenant(arena, "b", 8, 3);
            Await.until("b to have its containers", () -> {
                arena.beat();
                victim.call();
                return owed.call().granted == 3;
            });
            assertEquals(List.of(24, 24, 100),
                    List.of(victim.call().lost.size(), victim.warned.size(), victim.granted));
        }
    }

    private static Map<String, Object> counts(Cluster cluster, ApplicationId id) throws Exception {
        Map<String, Object> facts = new TreeMap<>();
        JsonNode app = new Web(cluster).json("/ws/v1/cluster/apps/" + id).get("app");
        for (String field : List.of("preemptedResourceMB", "preemptedResourceVCores", "numNonAMContainerPreempted",
                "numAMContainerPreempted")) {
            facts.put(field, app.get(field));
        }
        assertTrue(app.get("preemptedMemorySeconds").asLong() > 0);
        assertTrue(cluster.client().getApplicationReport(id).getApplicationResourceUsageReport()
                .getPreemptedMemorySeconds() > 0);
        facts.put("entry", app.at("/preemptedResourceSecondsMap/entry/key"));
        for (String name : List.of("a", "b", "default")) {
            QueueInfo queue = cluster.client().getQueueInfo(name);
            facts.put(name, List.of(queue.getPreemptionDisabled(), queue.getIntraQueuePreemptionDisabled()));
        }
        return facts;
    }
}
