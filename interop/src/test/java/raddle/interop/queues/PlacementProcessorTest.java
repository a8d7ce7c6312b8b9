package raddle.interop.queues;

import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.NODE;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.PlacementTargets.allocationTag;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.PlacementTargets.allocationTagWithNamespace;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.targetNotIn;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Constrained;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Site;

/** Under Hadoop's other handler, requests add up, and one that is no good is handed back. */
class PlacementProcessorTest {
    @Test
    void requestsAddUpAndABadOneIsHandedBack() throws Exception {
        Site site = Site.standard().set("yarn.resourcemanager.placement-constraints.handler", "placement-processor");
        try (Rivals rivals = new Rivals(site)) {
            Rivals.Results<List<String>> results = rivals.run((arena, cluster) -> {
                arena.addNodes(3, 4);
                ApplicationId app = arena.submit("ada", "default");
                AMRMClient<ContainerRequest> master = arena.master("ada", app);
                // Of one size, since AMRMClient overwrites the first one's count with each later one's.
                master.addSchedulingRequests(List.of(
                        Constrained.request(1, 1, "db", targetNotIn(NODE, allocationTag("db"))),
                        Constrained.request(1, 1, "db", targetNotIn(NODE, allocationTag("db"))),
                        Constrained.request(1, 1, "db", targetNotIn(NODE, allocationTag("db"))),
                        Constrained.request(2, 1, "web", targetNotIn(NODE, allocationTagWithNamespace("mine", "db")))));
                List<String> heard = new ArrayList<>();
                Await.until("three grants and a rejection", () -> {
                    arena.beat();
                    AllocateResponse reply = master.allocate(0);
                    reply.getAllocatedContainers().forEach(container -> heard.add(container.getNodeId().getHost()));
                    reply.getRejectedSchedulingRequests().forEach(rejected ->
                            heard.add(rejected.getReason() + " " + rejected.getRequest().getAllocationTags()));
                    return heard.size() >= 4;
                });
                String said = arena.report("ada", app).getDiagnostics();
                assertTrue(cluster.kind() == RmKind.JAVA || said.contains("rejected: there is no namespace"), said);
                heard.add(new Web(cluster).json("nodes").findValue("allocationTags").toString());
                return heard.stream().sorted().toList();
            });
            List<String> expected = List.of(Arena.host(0), Arena.host(1), Arena.host(2),
                    "COULD_NOT_PLACE_ON_NODE [web]",
                    "{\"allocationTagInfo\":[{\"allocationTag\":\"db\",\"allocationsCount\":1}]}");
            assertEquals(new Rivals.Results<>(expected, expected), results);
        }
    }
}
