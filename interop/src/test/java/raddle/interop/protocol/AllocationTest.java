package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.hadoop.yarn.api.records.ApplicationAccessType;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Site;

/** Asking for containers through AMRMClient. */
class AllocationTest extends Comparison {
    @Test
    void registrationDescribesTheCluster() throws Exception {
        compare(stage -> {
            Master master = stage.submit(context -> context.getAMContainerSpec()
                    .setApplicationACLs(Map.of(ApplicationAccessType.VIEW_APP, "viewer"))).registered(1);
            stage.seeAll("registration", Fields.read(master.registration(), "MaximumResourceCapability", "Queue",
                    "ApplicationACLs", "SchedulerResourceTypes", "ContainersFromPreviousAttempts",
                    "NMTokensFromPreviousAttempts"));
            stage.seeAll("heartbeat", Fields.read(master.heartbeat(), "ResponseId", "NumClusterNodes",
                    "AvailableResources", "AMCommand", "PreemptionMessage", "ApplicationPriority", "AMRMToken"));
        });
    }

    @Test
    void grantsEchoPriorityAndRequestId() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            ContainerRequest request =
                    master.request().priority(Priority.newInstance(7)).allocationRequestId(42).build();
            Container container = master.obtain(request);
            assertEquals(7, container.getPriority().getPriority());
            stage.seeAll("container", Fields.of(container));
        });
    }

    @Test
    void sizesAreRoundedUp() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            for (Resource size : List.of(Resource.newInstance(1, 1), Resource.newInstance(300, 3),
                    Resource.newInstance(0, 0))) {
                stage.see(size.toString(), master.obtain(master.request().capability(size).build()).getResource());
            }
        });
    }

    @Test
    void grantCanComeInTheFirstReply() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.rm().addContainerRequest(master.request().build());
            int granted = master.heartbeat().getAllocatedContainers().size();
            // The Java RM grants on a node's heartbeat, which only rarely falls inside the call.
            assertTrue(granted == 1 || !stage.isRaddle());
        });
    }

    @Test
    void exactlyTheCountAskedIsGranted() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.obtain(master.request().build(), 5);
            master.run(master.obtain(), "true");
            assertEquals(6, master.granted().stream().map(Container::getId).distinct().count());
        });
    }

    @Test
    void strictHostIsHonoured() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            for (String host : List.of(HOST_A, HOST_B)) {
                assertEquals(Set.of(host), hosts(master.obtain(master.requestOn(host), 3)));
            }
        });
    }

    @Test
    void strictRackIsHonoured() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            ContainerRequest request = master.request().racks(new String[] {"/rack-b"}).relaxLocality(false).build();
            assertEquals(Set.of(HOST_B), hosts(master.obtain(request, 3)));
        });
    }

    @Test
    void preferenceForAnAbsentHostIsRelaxed() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container container = master.obtain(master.request().nodes(new String[] {"127.0.0.77"}).build());
            assertTrue(Set.of(HOST_A, HOST_B).contains(container.getNodeId().getHost()));
        });
    }

    @Test
    void strictRequestForAnAbsentHostBlocksNoOther() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            ContainerRequest impossible = master.requestOn("127.0.0.77");
            master.rm().addContainerRequest(impossible);
            master.heartbeat();
            Master other = stage.unmanaged();
            other.run(other.obtain(), "true");
            assertEquals(List.of(), master.heartbeat().getAllocatedContainers());
        });
    }

    @Test
    void blacklistIsHonouredUntilLifted() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.rm().updateBlacklist(new ArrayList<>(List.of(HOST_A)), null);
            assertEquals(Set.of(HOST_B), hosts(master.obtain(master.request().build(), 4)));
            master.rm().updateBlacklist(new ArrayList<>(List.of("/rack-b")), new ArrayList<>(List.of(HOST_A)));
            assertEquals(Set.of(HOST_A), hosts(master.obtain(master.request().build(), 4)));
        });
    }

    @Test
    void releasedContainerIsReportedAborted() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container unused = master.obtain();
            Puppet running = master.start(master.obtain());
            master.rm().releaseAssignedContainer(unused.getId());
            master.rm().releaseAssignedContainer(running.id());
            assertEquals(ContainerExitStatus.ABORTED, master.awaitCompletion(unused.getId()).getExitStatus());
            stage.seeAll("running", Fields.of(master.awaitCompletion(running.id())));
            running.awaitGone();
            master.run(master.obtainOn(running.host()), "true");
            assertEquals(3, master.completed().size());
        });
    }

    @Test
    void requestWaitsForRoomAndCanBeCancelled() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Resource wholeNode = Resource.newInstance(Site.NODE_MB, 1);
            List<Container> all = master.obtain(master.request().capability(wholeNode).build(), 2);
            stage.see("headroom when full", master.heartbeat().getAvailableResources().getMemorySize());
            ContainerRequest cancelled = master.request().priority(Priority.newInstance(0)).build();
            ContainerRequest waiting = master.request().build();
            master.rm().addContainerRequest(cancelled);
            master.rm().addContainerRequest(waiting);
            assertEquals(List.of(), master.heartbeat().getAllocatedContainers());
            master.rm().removeContainerRequest(cancelled);
            master.heartbeat();
            master.run(all.get(0), "true");
            assertEquals(all.get(0).getNodeId(), master.awaitGrants(waiting, 1).get(0).getNodeId());
            assertEquals(List.of(), master.grantedFor(cancelled));
        });
    }

    @Test
    void lowerPriorityNumberIsServedFirst() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Resource wholeNode = Resource.newInstance(Site.NODE_MB, 1);
            for (int priority : List.of(9, 2, 5)) {
                master.rm().addContainerRequest(
                        master.request().capability(wholeNode).priority(Priority.newInstance(priority)).build());
            }
            master.heartbeatUntil("both nodes", () -> master.granted().size() == 2);
            assertEquals(List.of(2, 5),
                    master.granted().stream().map(
                            container -> container.getPriority().getPriority()).sorted().toList());
        });
    }

    @Test
    void nodeTokenComesOncePerNode() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            for (String host : List.of(HOST_A, HOST_A, HOST_B, HOST_A, HOST_B)) {
                master.obtainOn(host);
            }
            assertEquals(List.of(HOST_A, HOST_B),
                    master.nodeTokens().stream().map(token -> token.getNodeId().getHost()).toList());
        });
    }

    @Test
    void finishingFreesEverything() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtain());
            master.obtain();
            master.finish(FinalApplicationStatus.SUCCEEDED, "");
            task.awaitGone();
            stage.cluster().awaitIdle();
        });
    }

    private static Set<String> hosts(List<Container> containers) {
        return containers.stream().map(container -> container.getNodeId().getHost()).collect(Collectors.toSet());
    }
}
