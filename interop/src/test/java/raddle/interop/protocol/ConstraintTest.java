package raddle.interop.protocol;

import static org.apache.hadoop.yarn.api.records.NodeAttributeOpCode.EQ;
import static org.apache.hadoop.yarn.api.records.NodeAttributeOpCode.NE;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.NODE;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.PlacementTargets.allocationTag;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.PlacementTargets.allocationTagWithNamespace;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.PlacementTargets.nodeAttribute;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.RACK;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.and;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.delayedOr;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.maxCardinality;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.or;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.targetIn;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.targetNodeAttribute;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.targetNotIn;
import static org.apache.hadoop.yarn.api.resource.PlacementConstraints.timedClockConstraint;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint.AbstractConstraint;
import org.apache.hadoop.yarn.client.cli.NodeAttributesCLI;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Stage;
import raddle.interop.driver.Constrained;
import raddle.interop.driver.Master;

/** Node attributes, and scheduling requests under the handler {@code scheduler}. HOST_B reports disk=ssd. */
class ConstraintTest extends Comparison {
    private static final AbstractConstraint ON_B =
            targetNodeAttribute(NODE, EQ, nodeAttribute("nm.yarn.io/disk", "ssd"));
    private static final AbstractConstraint ON_A =
            targetNodeAttribute(NODE, NE, nodeAttribute("nm.yarn.io/disk", "ssd"));

    @Test
    void antiAffinityAndCardinalityLimitWhatANodeOrRackTakes() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Master other = stage.unmanaged();
            long apart = ask(master, 3, "db", targetNotIn(NODE, allocationTag("db")));
            long pairs = ask(other, 5, "web", maxCardinality(RACK, 1, "web"));
            assertEquals("AB", onlyHosts(stage, master, apart, 2));
            assertEquals("AABB", onlyHosts(stage, other, pairs, 4));
            Container first = granted(master, apart).get(0);
            stage.see("tags", first.getAllocationTags());
            if (stage.isRaddle()) {
                String said = master.app().report().getDiagnostics();
                assertTrue(said.contains("2 of 3 placed; every node already holds a container tagged db"), said);
            }

            // The node checks its own encoding of the token, tags included.
            assertEquals(0, master.run(first, "true").getExitStatus());
            hosts(master, apart, 3);
            assertEquals(first.getNodeId(), granted(master, apart).get(2).getNodeId());
        });
    }

    @Test
    void affinityLooksInTheNamespaceThatItNames() throws Exception {
        compare(stage -> {
            Master store = stage.submit(context -> {
                context.setUnmanagedAM(true);
                context.setApplicationTags(Set.of("storage"));
            }).registered(1);
            assertEquals("B", hosts(store, ask(store, 1, "db", ON_B), 1));
            Master master = stage.unmanaged();
            for (String namespace : List.of("all", "not-self", "app-tag/storage", "app-id/" + store.app().id())) {
                long near = ask(master, 1, "web", targetIn(NODE, allocationTagWithNamespace(namespace, "db")));
                long far = ask(master, 1, "web", targetNotIn(RACK, allocationTagWithNamespace(namespace, "db")));
                assertEquals("BA", hosts(master, near, 1) + hosts(master, far, 1), namespace);
            }
            assertEquals("", onlyHosts(stage, master, ask(master, 1, "web", targetIn(NODE, allocationTag("db"))), 0));
        });
    }

    @Test
    void andAndOrCombineWithWhatWasGivenAtRegistration() throws Exception {
        compare(stage -> {
            Master master = stage.submit(context -> context.setUnmanagedAM(true)).master(1);
            master.register(Map.of(Set.of("db"), targetNotIn(NODE, allocationTag("db")).build()));
            assertEquals("A", hosts(master, ask(master, 1, "db", ON_A), 1));
            long beside = ask(master, 2, "web", and(targetIn(NODE, allocationTag("db")), or(ON_A, ON_B)));
            assertEquals("AA", hosts(master, beside, 2));
            assertEquals("B", onlyHosts(stage, master, ask(master, 2, "db", or(ON_A, ON_B)), 1));
        });
    }

    @Test
    void delayedOrWidensOnlyUnderRaddle() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            long asked = System.nanoTime();
            long wish = ask(master, 1, "db", delayedOr(
                    timedClockConstraint(and(ON_A, ON_B), 1, TimeUnit.SECONDS),
                    timedClockConstraint(ON_B, 1, TimeUnit.HOURS),
                    timedClockConstraint(ON_A, 1, TimeUnit.HOURS)));
            master.heartbeatUntil("the first alternative's time to pass", () -> {
                boolean hasPassed = System.nanoTime() - asked > TimeUnit.SECONDS.toNanos(1);
                assertTrue(hasPassed || master.granted().isEmpty());
                return hasPassed;
            });
            stage.differs("hosts", onlyHosts(stage, master, wish, stage.isRaddle() ? 1 : 0), "", "B");
        });
    }

    @Test
    void aRequestThatCannotBeMeantFailsTheCall() throws Exception {
        compare(stage -> {
            Master changing = stage.unmanaged();
            long id = ask(changing, 1, "db", and(ON_A, ON_B));
            changing.heartbeat();
            changing.rm().addSchedulingRequests(List.of(Constrained.request(id, 1, "db", ON_A)));
            assertThrows(YarnException.class, changing::heartbeat);

            Master master = stage.unmanaged();
            ask(master, 1, "db", targetIn(NODE, allocationTagWithNamespace("mine", "db")));
            if (stage.isRaddle()) {
                String said = assertThrows(YarnException.class, master::heartbeat).getMessage();
                assertTrue(said.contains("there is no namespace \"mine\""), said);
            } else {
                assertEquals(List.of(), master.heartbeat().getAllocatedContainers());
            }
        });
    }

    @Test
    void adminsSetAttributesWithTheStockCommand() throws Exception {
        compare(stage -> {
            attributes(stage, "-replace", HOST_A + ":os=linux,java=17 " + HOST_B + ":os=bsd", "-failOnUnknownNodes");
            attributes(stage, "-add", HOST_B + ":java=21.0");
            attributes(stage, "-remove", HOST_A + ":java");
            attributes(stage, "-remove", HOST_A + ":java");
            attributes(stage, "-add", "stranger:os=linux", "-failOnUnknownNodes");
            attributes(stage, "-add", HOST_A + ":os=_bad");
            attributes(stage, "-list");
            attributes(stage, "-attributestonodes", "-attributes", "java");
            attributes(stage, "-nodestoattributes");
            stage.see("reports", stage.client().getNodeReports(NodeState.RUNNING).stream()
                    .flatMap(node -> node.getNodeAttributes().stream()).map(Object::toString).sorted().toList());

            Master master = stage.unmanaged();
            long linux = ask(master, 2, "t", targetNodeAttribute(NODE, EQ, nodeAttribute("os", "linux")));
            long older = ask(master, 2, "t", targetNodeAttribute(NODE, NE, nodeAttribute("java", "21.0")));
            assertEquals("AAAA", hosts(master, linux, 2) + hosts(master, older, 2));
            attributes(stage, "-remove", HOST_A + ":os " + HOST_B + ":os,java");
        });
    }

    /** Notes the command's status, and its lines in order, since Hadoop prints them in none. */
    private static void attributes(Stage stage, String... arguments) throws Exception {
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        // Its handlers read the class path's configuration, whatever the command is given.
        NodeAttributesCLI cli = new NodeAttributesCLI() {
            @Override
            protected AdminCommandHandler getAdminCommandHandler() {
                AdminCommandHandler handler = super.getAdminCommandHandler();
                handler.setConf(stage.cluster().conf());
                return handler;
            }

            @Override
            protected ClientCommandHandler getClientCommandHandler() {
                ClientCommandHandler handler = super.getClientCommandHandler();
                handler.setConf(stage.cluster().conf());
                handler.setSysOut(new PrintStream(output, true, StandardCharsets.UTF_8));
                return handler;
            }
        };
        int status = cli.run(arguments);
        stage.see(stage.nextStep() + String.join(" ", arguments),
                status + " " + output.toString(StandardCharsets.UTF_8).lines().sorted().toList());
    }

    private static long ask(Master master, int count, String tag, AbstractConstraint constraint) {
        long id = master.request().build().getAllocationRequestId();
        master.rm().addSchedulingRequests(List.of(Constrained.request(id, count, tag, constraint)));
        return id;
    }

    private static List<Container> granted(Master master, long id) {
        return master.granted().stream().filter(container -> container.getAllocationRequestId() == id).toList();
    }

    /**
     * As {@link #hosts}, after each node has had a chance to give more. Another application shows that it had, since
     * the Java RM serves nothing to this one behind a request that it cannot meet.
     */
    private static String onlyHosts(Stage stage, Master master, long id, int count) throws Exception {
        hosts(master, id, count);
        master.heartbeat();
        Master probe = stage.unmanaged();
        for (String host : List.of(HOST_A, HOST_B)) {
            probe.obtainOn(host);
        }
        stage.client().killApplication(probe.app().id());
        master.heartbeat();
        return hosts(master, id, count);
    }

    /** A letter for each grant, once there are that many. */
    private static String hosts(Master master, long id, int count) throws Exception {
        master.heartbeatUntil(count + " containers", () -> granted(master, id).size() >= count);
        return granted(master, id).stream()
                .map(container -> container.getNodeId().getHost().equals(HOST_A) ? "A" : "B")
                .sorted()
                .reduce("", String::concat);
    }
}
