package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatResponse;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerResponse;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.driver.FakeNode;

/** The node protocol's rules, call by call. */
class TrackerProtocolTest extends Comparison {
    @Test
    void registrationGivesKeysAndTheRmIdentity() throws Exception {
        compareOnStockNodes(stage -> {
            FakeNode node = new FakeNode(stage.cluster(), NodeId.newInstance("127.0.0.9", 1));
            RegisterNodeManagerResponse response = node.register(1024);
            stage.seeAll("response", Fields.read(response, "NodeAction", "Resource", "AreNodeLabelsAcceptedByRM"));
            stage.see("key size", response.getContainerTokenMasterKey().getBytes().remaining() >= 8);
            assertEquals(stage.submission().getApplicationId().getClusterTimestamp(), response.getRMIdentifier());
            stage.see("rack", stage.cluster().awaitState(node.id(), NodeState.RUNNING).getRackName());
            node.heartbeat(0);
            node.unregister();
            stage.seeAll("gone", Fields.of(stage.cluster().awaitState(node.id(), NodeState.SHUTDOWN)));
        });
    }

    @Test
    void heartbeatsAreNumbered() throws Exception {
        compareOnStockNodes(stage -> {
            FakeNode node = new FakeNode(stage.cluster(), NodeId.newInstance("127.0.0.9", 2));
            assertEquals(NodeAction.RESYNC, node.heartbeat(0).getNodeAction());
            node.register(1024);
            NodeHeartbeatResponse first = node.heartbeat(0);
            stage.seeAll("first", Fields.read(first, "ResponseId", "NodeAction", "NextHeartBeatInterval", "Resource",
                    "ContainerTokenMasterKey", "NMTokenMasterKey", "ContainersToCleanup", "ApplicationsToCleanup"));
            assertEquals(first.getResponseId(), node.heartbeat(0).getResponseId());
            assertEquals(2, node.heartbeat(1).getResponseId());
            assertEquals(NodeAction.RESYNC, node.heartbeat(9).getNodeAction());
            stage.cluster().awaitState(node.id(), NodeState.REBOOTED);
        });
    }

    @Test
    void nodeSmallerThanAnyContainerIsTurnedAway() throws Exception {
        compareOnStockNodes(stage -> {
            FakeNode node = new FakeNode(stage.cluster(), NodeId.newInstance("127.0.0.9", 3));
            assertEquals(NodeAction.SHUTDOWN, node.register(64).getNodeAction());
            stage.see("listed", stage.cluster().report(node.id()).isPresent());
        });
    }
}
