package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.protocolrecords.GetQueueUserAclsInfoRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.MoveApplicationAcrossQueuesRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationResourceUsageReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import raddle.interop.compare.Fields;
import raddle.interop.compare.Json;
import raddle.interop.compare.Stage;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Site;
import raddle.interop.queues.Churn.Style;
import raddle.interop.queues.Churn.Tally;
import raddle.interop.queues.Rivals.Results;
import raddle.interop.queues.Rivals.Want;

/** Queues, limits and exact asks, on the Java RM and on raddle under the same demand. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class QueueTest {
    private static final String QUEUES = """
            root.queues=default,prod,team,weighted,held
            root.acl_submit_applications=\s
            root.acl_administer_queue=\s
            root.default.capacity=10
            root.default.user-limit-factor=10
            root.default.acl_submit_applications=*
            root.default.accessible-node-labels=\s
            root.prod.capacity=30
            root.prod.maximum-capacity=50
            root.prod.user-limit-factor=10
            root.prod.acl_submit_applications=*
            root.prod.acl_administer_queue=lead
            root.accessible-node-labels.gpu.capacity=100
            root.prod.accessible-node-labels.gpu.capacity=75
            root.team.accessible-node-labels.gpu.capacity=25
            root.team.fair.accessible-node-labels.gpu.capacity=100
            root.team.capacity=40
            root.team.maximum-capacity=75
            root.team.acl_submit_applications=ada,bo devs
            root.team.queues=fair,shared,single
            root.team.fair.capacity=25
            root.team.fair.ordering-policy=fair
            root.team.fair.user-limit-factor=10
            root.team.shared.capacity=50
            root.team.shared.minimum-user-limit-percent=25
            root.team.shared.user-limit-factor=10
            root.team.single.capacity=25
            root.team.single.maximum-applications=2
            root.weighted.capacity=20
            root.weighted.acl_submit_applications=*
            root.weighted.queues=one,three
            root.weighted.one.capacity=1w
            root.weighted.one.user-limit-factor=-1
            root.weighted.three.capacity=3w
            root.weighted.three.user-limit-factor=-1
            root.held.capacity=0
            root.held.state=STOPPED
            root.held.acl_submit_applications=*
            queue-mappings=u:bo:prod,g:devs:shared
            maximum-am-resource-percent=1
            """;

    /** Where docs/rest.md says that the scheduler's reply differs, only types are compared. */
    private static final String OWN_FIGURES = "health|isActive|amLimit|amUsed|userAmLimit|AMResourceLimit"
            + "|AMResourceUsed|usedAMResource|userAMResourceLimit|queue\\[root.held]/maxApplications.*";

    private static Rivals rivals;

    @BeforeAll
    static void start() throws Exception {
        Site site = Site.standard()
                .set("yarn.scheduler.minimum-allocation-mb", Arena.GB)
                .set("yarn.acl.enable", true)
                .set("yarn.admin.acl", "admin")
                .set("yarn.node-labels.enabled", true)
                .set("hadoop.user.group.static.mapping.overrides", "ada=;bo=;cy=devs;dee=devs;eve=;lead=");
        for (String line : QUEUES.split("\n")) {
            site = site.set("yarn.scheduler.capacity." + line.split("=")[0], line.split("=")[1]);
        }
        rivals = new Rivals(site);
        for (Cluster cluster : rivals.clusters()) {
            assertEquals(0, Cli.rmadmin(cluster, "-addToClusterNodeLabels", "gpu,spare(exclusive=false)"));
            assertEquals(0, Cli.rmadmin(cluster, "-replaceLabelsOnNode",
                    "%s=gpu %s=gpu %s=spare".formatted(Arena.host(10), Arena.host(11), Arena.host(12))));
        }
    }

    @AfterAll
    static void stop() throws Exception {
        rivals.close();
    }

    @Test
    void busyQueuesShareByTheirGuarantees() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "default"), Want.of("ada", "prod"), Want.of("ada", "fair"),
                Want.of("ada", "shared"), Want.of("ada", "one"), Want.of("ada", "three"));
    }

    @Test
    void ceilingsHoldForLeavesAndParents() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "prod"));
        rivals.assertSameShares(10, Want.of("ada", "fair"), Want.of("ada", "shared"));
    }

    @Test
    void weightsDivideWhatIdleQueuesLeave() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "one"), Want.of("ada", "three"));
    }

    @Test
    void userLimitFactorHoldsEachUser() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "single"), Want.of("cy", "single"));
    }

    @Test
    void busyUsersSplitAQueue() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "shared"), Want.of("cy", "shared"), Want.of("dee", "shared"));
    }

    @Test
    void fifoServesTheOldestAndFairServesAll() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "prod"), Want.of("ada", "prod"), Want.of("ada", "fair"),
                Want.of("ada", "fair"));
    }

    @Test
    void partitionsHaveTheirOwnSharesAndASharedOneIsBorrowed() throws Exception {
        rivals.assertSameShares(13, new Want("ada", "prod", "gpu"), new Want("ada", "fair", "gpu"),
                Want.of("ada", "default"));
    }

    @Test
    void headroomIsTheSame() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(10, 4);
            List<Object> seen = new ArrayList<>();
            for (String queue : List.of("prod", "single", "shared")) {
                AMRMClient<ContainerRequest> master = arena.master("ada", arena.submit("ada", queue));
                obtain(arena, master, List.of(Arena.container(null)));
                seen.add(master.allocate(0).getAvailableResources().getMemorySize());
            }
            return seen;
        });
    }

    @Test
    void headroomCoversTheLabelThatWasAskedFor() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(12, 4);
            AMRMClient<ContainerRequest> master = arena.master("ada", arena.submit("ada", "prod"));
            obtain(arena, master, List.of(Arena.container("gpu"), Arena.container("gpu")));
            return List.of(master.allocate(0).getAvailableResources().getMemorySize());
        });
    }

    @Test
    void reportsShowAReservation() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            ApplicationId app = arena.submit("ada", "default");
            AMRMClient<ContainerRequest> master = arena.master("ada", app);
            obtain(arena, master, List.of(request(1).capability(Resource.newInstance(2 * Arena.GB, 1)).build()));
            // These give the queue its room, and are too small for the request.
            arena.addNodes(5, 1);
            master.addContainerRequest(request(2).capability(Resource.newInstance(3 * Arena.GB, 1)).build());
            ApplicationResourceUsageReport usage = Await.value("a reservation", () -> {
                master.allocate(0);
                arena.beat();
                return arena.report("ada", app).getApplicationResourceUsageReport();
            }, seen -> seen.getNumReservedContainers() > 0);
            return List.of(usage.getNumReservedContainers(), usage.getReservedResources(), usage.getNeededResources());
        });
    }

    @Test
    void lowerPriorityLeavesTheRoomToOneThatWaitsForLocality() throws Exception {
        Results<List<Integer>> priorities = rivals.run((arena, cluster) -> {
            Path file = cluster.confFolder().resolve("capacity-scheduler.xml");
            String original = Files.readString(file);
            refreshQueues(cluster, file, original.replace("delay</name><value>0<", "delay</name><value>40<"));
            try {
                arena.addNodes(2, 4);
                AMRMClient<ContainerRequest> master = arena.master("ada", arena.submit("ada", "default"));
                String[] full = {Arena.host(0)};
                obtain(arena, master, Collections.nCopies(4, request(1).nodes(full).relaxLocality(false).build()));
                for (int count = 0; count < 4; count++) {
                    master.addContainerRequest(request(2).nodes(full).build());
                    master.addContainerRequest(request(5).build());
                }
                return awaitGrants(arena, master, 4).stream().map(one -> one.getPriority().getPriority()).toList();
            } finally {
                refreshQueues(cluster, file, original);
            }
        });
        assertEquals(List.of(2, 2, 2, 2), priorities.java());
        assertEquals(priorities.java(), priorities.raddle());
    }

    @Test
    void submissionsAreMappedTakenOrTurnedAway() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            List<Object> seen = new ArrayList<>();
            for (String want : List.of("bo default", "cy default", "cy prod", "eve default", "eve fair", "ada held",
                    "ada nowhere", "ada root.team", "ada single", "cy single", "dee single")) {
                String user = want.split(" ")[0];
                seen.add(want + ": " + outcome(() -> {
                    ApplicationReport report = arena.verdict(user, arena.submit(user, want.split(" ")[1]));
                    return report.getYarnApplicationState() + " in " + report.getQueue();
                }));
            }
            seen.add(outcome(() -> arena.submit("eve", "default", context -> context.setNodeLabelExpression("gpu"))));
            return seen;
        });
    }

    @Test
    void aclsDecideWhoSeesMovesAndKills() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            ApplicationId app = arena.submit("ada", "prod");
            arena.master("ada", app);
            Await.until("its AM", () -> arena.report("ada", app).getHost().equals("am.test"));
            List<Object> seen = new ArrayList<>();
            for (String user : List.of("eve", "lead", "admin")) {
                seen.add(user + " sees " + arena.report(user, app).getHost());
                seen.add(arena.as(user).getQueueUserAcls(GetQueueUserAclsInfoRequest.newInstance())
                        .getUserAclsInfoList().stream()
                        .map(acls -> acls.getQueueName() + acls.getUserAcls().stream().sorted().toList())
                        .sorted().toList());
            }
            seen.add(outcome(() -> arena.as("eve").forceKillApplication(KillApplicationRequest.newInstance(app))));
            for (String move : List.of("eve default", "ada nowhere", "ada held", "ada fair")) {
                seen.add(move + ": " + outcome(() -> {
                    arena.as(move.split(" ")[0]).moveApplicationAcrossQueues(
                            MoveApplicationAcrossQueuesRequest.newInstance(app, move.split(" ")[1]));
                    return arena.report("ada", app).getQueue().replaceAll(".*\\.", "");
                }));
            }
            return seen;
        });
    }

    /** First, since Hadoop goes on listing every partition that a queue has ever used. */
    @Test
    @Order(1)
    void restShowsTheSameQueuesAndLabelsAndObeysAcls() throws Exception {
        Results<Map<String, String>> seen = rivals.run((arena, cluster) -> {
            Web web = new Web(cluster);
            arena.addNodes(13, 4);
            ApplicationId app = arena.submit("ada", "prod");
            AMRMClient<ContainerRequest> master = arena.master("ada", app);
            master.addContainerRequest(Arena.container(null));
            awaitGrants(arena, master, 1);
            Map<String, String> fields = new TreeMap<>();
            for (String path : List.of("scheduler", "get-node-labels", "get-rm-node-labels", "get-node-to-labels",
                    "label-mappings?labels=spare", "nodes/" + Arena.host(10) + ":0/get-labels",
                    "apps/" + app + "/appattempts?user.name=eve")) {
                Json.flatten(web.json(path), OWN_FIGURES).forEach((field, value) ->
                        fields.put(Stage.normalise(path) + field, Stage.normalise(value)));
            }
            // docs/rest.md lists this as absent.
            fields.remove("scheduler/scheduler/schedulerInfo/health");
            for (String user : List.of("eve", "lead", "ada")) {
                JsonNode report = web.json("apps/" + app + "?user.name=" + user).get("app");
                fields.put(user + " sees", report.get("allocatedMB") + " at " + report.get("amRPCAddress"));
            }
            for (String user : List.of("", "?user.name=eve", "?user.name=lead")) {
                int status = web.send("PUT", "apps/" + app + "/state" + user, "{'state':'KILLED'}").status();
                fields.put("kill" + user, status / 100 == 2 ? "done" : "" + status);
            }
            return fields;
        });
        assertEquals("403", seen.raddle().get("kill?user.name=eve"));
        assertEquals(List.of(), Json.differences(seen.java(), seen.raddle()));
    }

    @Test
    void queueReportsAndRefreshesAgree() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(10, 4);
            List<Object> seen = new ArrayList<>();
            for (String queue : List.of("root", "default", "team", "root.team.fair", "three", "held")) {
                seen.add(Fields.of(cluster.client().getQueueInfo(queue)));
            }
            Path file = cluster.confFolder().resolve("capacity-scheduler.xml");
            String original = Files.readString(file);
            String running = original.replace("STOPPED", "RUNNING");
            for (String text : List.of(running.replace("<value>30<", "<value>31<"), running, original)) {
                Files.writeString(file, text);
                seen.add(outcome(() -> Cli.rmadmin(cluster, "-refreshQueues")));
                seen.add(Fields.read(cluster.client().getQueueInfo("prod"), "Capacity"));
            }
            return seen;
        });
    }

    /** Prints the surplus figures in docs/scheduling.md. INTEROP_SEEDS sets how many seeds. */
    @Test
    void synchronousClientsGetNoSurplusAndNoClientStarves() throws Exception {
        int seeds = Integer.parseInt(System.getenv().getOrDefault("INTEROP_SEEDS", "2"));
        for (Style style : Style.values()) {
            Results<Tally> results = rivals.run((arena, cluster) -> {
                arena.addNodes(Churn.HOSTS, 2);
                Tally sum = new Tally(0, 0);
                for (int seed = 1; seed <= seeds; seed++) {
                    ApplicationId app = arena.submit("ada", "default");
                    Tally one = new Churn(arena, arena.master("ada", app), style).play(seed);
                    cluster.client().killApplication(app);
                    sum = new Tally(sum.used() + one.used(), sum.surplus() + one.surplus());
                }
                return sum;
            });
            System.out.printf("Surplus, %s: Java RM %s, raddle %s%n", style, results.java(), results.raddle());
            if (style == Style.RELAXED || style == Style.ONE_HOST) {
                assertEquals(0, results.raddle().surplus(), style.toString());
            }
        }
    }

    private static ContainerRequest.ContainerRequestBuilder request(int priority) {
        return ContainerRequest.newBuilder().capability(Resource.newInstance(Arena.GB, 1))
                .priority(Priority.newInstance(priority));
    }

    private static List<Container> awaitGrants(Arena arena, AMRMClient<ContainerRequest> master, int count)
            throws Exception {
        List<Container> granted = new ArrayList<>();
        Await.until(count + " containers", () -> {
            arena.beat();
            granted.addAll(master.allocate(0).getAllocatedContainers());
            return granted.size() >= count;
        });
        return granted;
    }

    private static void obtain(Arena arena, AMRMClient<ContainerRequest> master, List<ContainerRequest> requests)
            throws Exception {
        requests.forEach(master::addContainerRequest);
        awaitGrants(arena, master, requests.size());
        requests.forEach(master::removeContainerRequest);
    }

    private static void refreshQueues(Cluster cluster, Path file, String text) throws Exception {
        Files.writeString(file, text);
        assertEquals(0, Cli.rmadmin(cluster, "-refreshQueues"));
    }

    /** The result, or the class of the exception. */
    private static Object outcome(Callable<Object> call) {
        try {
            return call.call();
        } catch (Exception refusal) {
            return Stage.classOf(refusal);
        }
    }
}
