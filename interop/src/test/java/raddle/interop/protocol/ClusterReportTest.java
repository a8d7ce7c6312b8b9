package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;

import java.util.List;
import java.util.TreeSet;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.apache.hadoop.yarn.api.records.QueueUserACLInfo;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.compare.Stage;
import raddle.interop.driver.Master;
import raddle.interop.harness.Node;

/** What clients can learn about nodes and queues. */
class ClusterReportTest extends Comparison {
    @Test
    void nodeReportsShowSizeRackAndUse() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.obtain(master.requestOn(HOST_A), 2);
            for (Node node : stage.cluster().nodes()) {
                stage.seeAll(node.host(), Fields.of(stage.cluster().report(node.id()).orElseThrow()));
            }
            assertEquals(List.of("/rack-a", "/rack-b"), stage.client().getNodeReports(NodeState.RUNNING).stream()
                    .map(NodeReport::getRackName).sorted().toList());
            stage.seeAll("metrics", Fields.read(stage.client().getYarnClusterMetrics(), "NumNodeManagers",
                    "NumActiveNodeManagers", "NumUnhealthyNodeManagers", "NumDecommissioningNodeManagers"));
        });
    }

    @Test
    void queueReportsShowUseAndApplications() throws Exception {
        compare(stage -> {
            Master master = stage.submit().registered(1);
            master.obtain(master.request().build(), 3);
            QueueInfo queue = stage.client().getQueueInfo("default");
            assertEquals(List.of(master.app().id()),
                    queue.getApplications().stream().map(ApplicationReport::getApplicationId).toList());
            stage.seeAll("default", Fields.of(queue));
            stage.seeAll("statistics", Fields.read(queue.getQueueStatistics(), "NumAppsRunning", "NumAppsPending",
                    "AllocatedMemoryMB", "AllocatedVCores", "AllocatedContainers", "AvailableMemoryMB",
                    "PendingMemoryMB", "PendingContainers"));
            stage.seeAll("root", Fields.of(stage.client().getQueueInfo("root")));
            stage.see("by path", stage.client().getQueueInfo("root.default").getQueueName());
            stage.see("unknown", stage.client().getQueueInfo("nowhere"));
            stage.see("all", stage.client().getAllQueues().stream().map(QueueInfo::getQueuePath).toList());
            stage.see("top", stage.client().getRootQueueInfos().stream().map(QueueInfo::getQueuePath).toList());
        });
    }

    @Test
    void everyoneMayUseTheQueues() throws Exception {
        compare(stage -> {
            List<QueueUserACLInfo> queues = stage.client().getQueueAclsInfo();
            assertEquals(2, queues.size());
            queues.forEach(queue -> stage.see(queue.getQueueName(), new TreeSet<>(queue.getUserAcls())));
        });
    }

    @Test
    void resourceTypesAndLabelsAreListed() throws Exception {
        compare(stage -> {
            stage.client().getResourceTypeInfo().forEach(type ->
                    stage.seeAll(type.getName(), Fields.read(type, "DefaultUnit", "ResourceType")));
            stage.seeRefusal("profiles", () -> stage.client().getResourceProfiles());
            assertEquals(List.of(), stage.client().getClusterNodeLabels());
            stage.see("by node", stage.client().getNodeToLabels());
            stage.see("by label", stage.client().getLabelsToNodes().keySet());
        });
    }

    @Test
    void groupsAreLookedUp() throws Exception {
        compare(stage -> {
            ResourceManagerAdministrationProtocol admin =
                    ClientRMProxy.createRMProxy(stage.cluster().conf(), ResourceManagerAdministrationProtocol.class);
            stage.see("own", new TreeSet<>(List.of(admin.getGroupsForUser(System.getProperty("user.name")))));
            assertEquals(List.of(), List.of(admin.getGroupsForUser("no-such-user")));
        });
    }

    @Test
    void unsupportedCallFailsAtOnceByName() throws Exception {
        compare(stage -> {
            Exception refusal = assertThrows(Exception.class, () -> stage.client().createReservation());
            stage.differs("class", Stage.classOf(refusal),
                    YarnException.class.getName(), YARNFeatureNotEnabledException.class.getName());
            assertTrue(refusal.getMessage().contains("getNewReservation") || !stage.isRaddle(), refusal.getMessage());
        });
    }
}
