package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import raddle.interop.harness.Await;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;
import raddle.interop.queues.Rivals.Results;

/** Measures the figures in docs/preemption.md. It takes minutes, so it runs only when it is named. */
class PreemptionTrial {
    private static final Duration LIMIT = Duration.ofSeconds(120);
    private static final Site SITE = Site.standard()
            .set("yarn.scheduler.minimum-allocation-mb", Arena.GB)
            .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 1000);

    private record Outcome(int served, int killed, int givenBack, double seconds) {}

    @Test
    void underTheCapacityScheduler() throws Exception {
        String queues = "yarn.scheduler.capacity.root.";
        try (Rivals rivals = new Rivals(SITE
                .set("yarn.resourcemanager.scheduler.monitor.enable", true)
                .set(queues + "queues", "a,b,default")
                .set(queues + "default.capacity", 0)
                .set(queues + "a.capacity", 50)
                .set(queues + "a.user-limit-factor", 10)
                .set(queues + "b.capacity", 50))) {
            measure(rivals, 10, 1, 1, 50);
            measure(rivals, 10, 1, 8, 3);
            measure(rivals, 4, 5, 5, 4);
        }
    }

    @Test
    void underTheFairScheduler() throws Exception {
        Path file = Files.writeString(Setup.newFolder("allocations").resolve("fair-scheduler.xml"), """
                <allocations>
                  <defaultFairSharePreemptionTimeout>5</defaultFairSharePreemptionTimeout>
                </allocations>""");
        try (Rivals rivals = new Rivals(SITE
                .set("yarn.resourcemanager.scheduler.class",
                        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler")
                .set("yarn.scheduler.fair.allocation.file", file)
                .set("yarn.scheduler.fair.preemption", true))) {
            measure(rivals, 10, 1, 8, 3);
        }
    }

    /** Queue a fills nodes of 10 GB with containers of {@code ownGb}. Then b asks for {@code count} of {@code gb}. */
    private static void measure(Rivals rivals, int nodes, int ownGb, int gb, int count) throws Exception {
        int full = nodes * 10 / ownGb;
        Results<Outcome> outcomes = rivals.run((arena, cluster) -> {
            arena.addNodes(nodes, 10);
            Tenant victim = Tenant.filling(arena, ownGb, full);
            Tenant owed = new Tenant(arena, "b", gb, count).call();
            Instant start = Instant.now();
            int[] beats = {0};
            Await.slowly("the end of the trial", () -> {
                Duration spent = Duration.between(start, Instant.now());
                if (spent.toSeconds() > beats[0]) {
                    beats[0]++;
                    arena.beat();
                    victim.call();
                    owed.call();
                }
                return owed.granted == count || spent.compareTo(LIMIT) > 0;
            });
            double seconds = Duration.between(start, Instant.now()).toMillis() / 1000.0;
            return new Outcome(owed.granted, victim.call().lost.size(), victim.granted - full, seconds);
        });
        System.out.printf("%d of %d GB on %d nodes: %s%n", count, gb, nodes, outcomes);
        assertEquals(count, outcomes.raddle().served());
    }
}
