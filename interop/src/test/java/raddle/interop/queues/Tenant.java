package raddle.interop.queues;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.PreemptionMessage;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import raddle.interop.harness.Await;

/** An AM that keeps all its containers, and asks again for each that it loses. */
final class Tenant {
    final ApplicationId app;
    final Set<ContainerId> warned = new TreeSet<>();
    final Set<String> contracts = new TreeSet<>();
    final List<ContainerStatus> lost = new ArrayList<>();
    int granted;
    private final AMRMClient<ContainerRequest> master;
    private final ContainerRequest request;

    Tenant(Arena arena, String queue, int gb, int count) throws Exception {
        app = arena.submit(queue, queue);
        master = arena.master(queue, app);
        request = new ContainerRequest(Resource.newInstance(gb * Arena.GB, 1), null, null, Priority.newInstance(1));
        for (int asked = 0; asked < count; asked++) {
            master.addContainerRequest(request);
        }
    }

    /** One in queue a that has got all it wants. */
    static Tenant filling(Arena arena, int gb, int count) throws Exception {
        Tenant tenant = new Tenant(arena, "a", gb, count);
        Await.until("a to fill the cluster", () -> {
            arena.beat();
            return tenant.call().granted == count;
        });
        return tenant;
    }

    /** Each loss: its status, its words, and whether it was announced. */
    List<String> ends() {
        return lost.stream().map(end -> "%d, %s, warned: %s".formatted(
                end.getExitStatus(), end.getDiagnostics(), warned.contains(end.getContainerId()))).toList();
    }

    Tenant call() throws Exception {
        AllocateResponse reply = master.allocate(0);
        granted += reply.getAllocatedContainers().size();
        reply.getAllocatedContainers().forEach(each -> master.removeContainerRequest(request));
        lost.addAll(reply.getCompletedContainersStatuses());
        reply.getCompletedContainersStatuses().forEach(each -> master.addContainerRequest(request));
        PreemptionMessage message = reply.getPreemptionMessage();
        if (message != null && message.getContract() == null) {
            message.getStrictContract().getContainers().forEach(victim -> warned.add(victim.getId()));
        } else if (message != null) {
            message.getContract().getContainers().forEach(victim -> warned.add(victim.getId()));
            ResourceRequest row = message.getContract().getResourceRequest().get(0).getResourceRequest();
            contracts.add("strict %s, %s of %s at %s, %d for each victim".formatted(
                    message.getStrictContract(), row.getCapability(), row.getResourceName(), row.getPriority(),
                    row.getNumContainers() / message.getContract().getContainers().size()));
        }
        return this;
    }
}
