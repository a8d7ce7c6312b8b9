package raddle.interop.queues;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import raddle.interop.harness.Await;

/** An AM that adds and cancels requests at random, and counts the containers that it has no use for. */
final class Churn {
    static final int HOSTS = 6;
    private static final int STEPS = 40;

    /** What a client asks for, and whether it handles grants one heartbeat late. */
    enum Style {
        RELAXED(true, 3, false),
        ONE_HOST(false, 1, false),
        SEVERAL_HOSTS(false, 3, false),
        RELAXED_LATE(true, 3, true),
        SEVERAL_HOSTS_LATE(false, 3, true);

        private final boolean relaxed;
        private final int mostHosts;
        private final boolean late;

        Style(boolean relaxed, int mostHosts, boolean late) {
            this.relaxed = relaxed;
            this.mostHosts = mostHosts;
            this.late = late;
        }
    }

    /** Containers that served a request, and containers that matched none. */
    record Tally(int used, int surplus) {}

    private final Arena arena;
    private final AMRMClient<ContainerRequest> master;
    private final Style style;
    private final List<ContainerRequest> open = new ArrayList<>();
    private final List<Container> running = new ArrayList<>();
    private List<Container> unhandled = List.of();
    private int used;
    private int surplus;

    Churn(Arena arena, AMRMClient<ContainerRequest> master, Style style) {
        this.arena = arena;
        this.master = master;
        this.style = style;
    }

    /** Fails if a request is never served. */
    Tally play(long seed) throws Exception {
        Random random = new Random(seed);
        for (int step = 0; step < STEPS; step++) {
            // Every draw is made whatever the RM did, so that a seed means the same on both.
            for (int added = random.nextInt(4); added > 0; added--) {
                open.add(request(random));
                master.addContainerRequest(open.get(open.size() - 1));
            }
            int victim = random.nextInt(1000);
            if (random.nextInt(3) == 0 && !open.isEmpty()) {
                master.removeContainerRequest(open.remove(victim % open.size()));
            }
            heartbeat(random.nextInt(3));
        }
        Await.until("every request of a " + style + " client with seed " + seed + " to be served", () -> {
            heartbeat(running.size());
            return open.isEmpty() && unhandled.isEmpty();
        });
        heartbeat(running.size());
        heartbeat(0);
        return new Tally(used, surplus);
    }

    private ContainerRequest request(Random random) {
        String[] hosts = random.ints(1 + random.nextInt(style.mostHosts), 0, HOSTS)
                .distinct().mapToObj(Arena::host).toArray(String[]::new);
        return new ContainerRequest(Resource.newInstance(Arena.GB, 1), hosts, null, Priority.newInstance(1),
                style.relaxed);
    }

    private void heartbeat(int finished) throws Exception {
        for (int left = Math.min(finished, running.size()); left > 0; left--) {
            master.releaseAssignedContainer(running.remove(0).getId());
        }
        List<Container> granted = master.allocate(0).getAllocatedContainers();
        (style.late ? unhandled : granted).forEach(this::handle);
        unhandled = style.late ? granted : List.of();
        arena.beat();
    }

    /** As Spark does: a request for that host first, then any that is relaxed. */
    private void handle(Container container) {
        Optional<ContainerRequest> match = open.stream()
                .filter(request -> request.getNodes().contains(container.getNodeId().getHost()))
                .findFirst()
                .or(() -> open.stream().filter(ContainerRequest::getRelaxLocality).findFirst());
        if (match.isPresent()) {
            open.remove(match.get());
            master.removeContainerRequest(match.get());
            running.add(container);
            used++;
        } else {
            master.releaseAssignedContainer(container.getId());
            surplus++;
        }
    }
}
