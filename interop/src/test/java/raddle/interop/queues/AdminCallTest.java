package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Json;
import raddle.interop.driver.Cli;
import raddle.interop.driver.FakeNode;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Site;

/** What an admin changes while the RM runs, on the Java RM and on raddle. */
class AdminCallTest {
    private static final String MAXIMUM = "yarn.scheduler.maximum-allocation-mb";
    private static final String GROUPS = "hadoop.user.group.static.mapping.overrides";
    /** No refresh may lower the maximum, so every test's files have the raised one. */
    private static final Site RAISED = new Site().set(MAXIMUM, 4 * Arena.GB);

    private static Rivals rivals;

    @BeforeAll
    static void start() throws Exception {
        rivals = new Rivals(Site.standard()
                .set(MAXIMUM, 2 * Arena.GB)
                .set("yarn.acl.enable", true)
                .set("yarn.admin.acl", "admin")
                .set("yarn.node-labels.enabled", true)
                .set("yarn.scheduler.capacity.root.acl_submit_applications", "ada devs")
                .set("yarn.scheduler.capacity.root.acl_administer_queue", "hive")
                .set(GROUPS, "ada=;bo=;hive=;admin=;eve="));
    }

    @AfterAll
    static void stop() throws Exception {
        rivals.close();
    }

    private static int refresh(Cluster cluster, Site changes, String what) throws Exception {
        cluster.reconfigure(RAISED.with(changes));
        return Cli.rmadmin(cluster, "-refresh" + what);
    }

    @Test
    void theMaximumAllocationRisesButDoesNotFall() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 8);
            List<Object> seen = new ArrayList<>();
            for (int gb : new int[] {4, 3}) {
                seen.add(refresh(cluster, new Site().set(MAXIMUM, gb * Arena.GB), "Queues") == 0);
                seen.add(arena.as("ada").getNewApplication(GetNewApplicationRequest.newInstance())
                        .getMaximumResourceCapability().getMemorySize());
            }
            assertEquals(List.of(true, 4096L, false, 4096L), seen, cluster.kind().toString());
            return seen;
        });
    }

    @Test
    void theMaximumPriorityChanges() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            List<Object> seen = new ArrayList<>();
            for (int highest : new int[] {7, 2}) {
                Site changes = new Site().set("yarn.cluster.max-application-priority", highest);
                assertEquals(0, refresh(cluster, changes, "ClusterMaxPriority"));
                seen.add(arena.landing("ada", "default", context -> context.setPriority(Priority.newInstance(9))));
            }
            assertEquals(List.of("root.default at 7", "root.default at 2"), seen);
            return seen;
        });
    }

    @Test
    void groupsAndProxyUsersAreRefreshed() throws Exception {
        rivals.assertSame((arena, cluster) -> List.of(
                refresh(cluster, new Site(), "UserToGroupsMappings"),
                refresh(cluster, new Site(), "SuperUserGroupsConfiguration")));
    }

    @Test
    void dynamicResourcesSizeANodeNowAndWhenItComesBack() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            NodeId id = NodeId.newInstance(Arena.host(20), 7);
            FakeNode node = new FakeNode(cluster, id);
            node.register(4 * Arena.GB);
            cluster.awaitState(id, NodeState.RUNNING);
            Files.writeString(cluster.confFolder().resolve("dynamic-resources.xml"), """
                    <configuration>
                    <property><name>yarn.resource.dynamic.nodes</name><value>NODE</value></property>
                    <property><name>yarn.resource.dynamic.NODE.memory</name><value>6144</value></property>
                    <property><name>yarn.resource.dynamic.NODE.vcores</name><value>3</value></property>
                    </configuration>""".replace("NODE", id.toString()));
            assertEquals(0, Cli.rmadmin(cluster, "-refreshNodesResources"));
            List<Object> seen = new ArrayList<>(List.of(awaitSize(cluster, id, 6144)));
            seen.add(node.heartbeat(0).getResource());
            node.unregister();
            cluster.awaitState(id, NodeState.SHUTDOWN);
            node.register(4 * Arena.GB);
            seen.add(awaitSize(cluster, id, 6144));
            seen.add(node.heartbeat(0).getResource());

            Web.Reply reply = new Web(cluster).send("POST", "nodes/" + id + "/resource?user.name=admin",
                    "{'resource':{'memory':5120,'vCores':2},'overCommitTimeout':-1}");
            seen.addAll(List.of(reply.status(), reply.json().fieldNames().next(), awaitSize(cluster, id, 5120)));
            seen.add(Cli.rmadmin(cluster, "-updateNodeResource", Arena.host(21) + ":1", "1024", "1"));
            node.unregister();
            return seen;
        });
    }

    private static Object awaitSize(Cluster cluster, NodeId id, int mb) throws Exception {
        return Await.value("its size", () -> cluster.awaitState(id, NodeState.RUNNING).getCapability(),
                size -> size.getMemorySize() == mb);
    }

    @Test
    void hiveAsksWhoMaySubmit() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            List<Object> seen = new ArrayList<>();
            for (String query : List.of("default/access?user=ada&user.name=hive",
                    "default/access?user=bo&user.name=hive", "default/access?user=bo&user.name=eve",
                    "root.default/access?user=ada&queue-acl-type=ADMINISTER_QUEUE&user.name=hive",
                    "default/access?user=ada&queue-acl-type=OTHER&user.name=hive",
                    "nowhere/access?user=ada&user.name=hive")) {
                Web.Reply reply = new Web(cluster).get("queues/" + query);
                seen.add("%n%s: %s".formatted(query,
                        reply.status() == 200 ? Json.flatten(reply.json(), "") : reply.status()));
            }
            return seen;
        });
    }

    @Test
    void labelsChangeOverRest() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            Web web = new Web(cluster);
            String node = Arena.host(30) + ":9";
            List<Object> seen = new ArrayList<>();
            for (String call : List.of(
                    "add-node-labels?user.name=admin {'nodeLabelInfo':[{'name':'gpu'},{'name':'ssd'}]}",
                    "add-node-labels?user.name=admin <nodeLabelsInfo><nodeLabelInfo><name>spare</name>"
                            + "<exclusivity>false</exclusivity></nodeLabelInfo></nodeLabelsInfo>",
                    "replace-node-to-labels?user.name=admin "
                            + "{'nodeToLabels':[{'nodeId':'" + node + "','labels':['gpu']}]}",
                    "nodes/" + node + "/replace-labels?labels=ssd&user.name=admin {}",
                    "nodes/" + node + "/replace-labels?labels=none&user.name=admin {}",
                    "remove-node-labels?labels=gpu&user.name=admin {}")) {
                String[] words = call.split(" ");
                Web.Reply reply = words[1].startsWith("<") ? web.sendXml("POST", words[0], words[1])
                        : web.send("POST", words[0], words[1]);
                seen.add("%n%s: %d %s %s".formatted(words[0], reply.status(),
                        cluster.client().getClusterNodeLabels().stream().map(Object::toString).sorted().toList(),
                        cluster.client().getNodeToLabels().get(NodeId.fromString(node))));
            }
            assertEquals(cluster.kind() == RmKind.JAVA ? 401 : 403,
                    web.send("POST", "remove-node-labels?labels=ssd&user.name=eve", "{}").status());
            return seen;
        });
    }
}
