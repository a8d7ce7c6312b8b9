package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.QueueInfo;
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
import raddle.interop.driver.Cli;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;
import raddle.interop.queues.Rivals.Results;
import raddle.interop.queues.Rivals.Want;

/** One allocation file, on the Java RM and on raddle. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class FairSchedulerTest {
    private static final String QUEUES = """
            <defaultQueueSchedulingPolicy>fair</defaultQueueSchedulingPolicy>
            <queue name="root">
              <schedulingPolicy>drf</schedulingPolicy>
              <aclSubmitApps>ada,a.b,a,b devs</aclSubmitApps>
              <aclAdministerApps> </aclAdministerApps>
              <queue name="default"><aclSubmitApps>*</aclSubmitApps></queue>
              <queue name="heavy"><weight>3</weight><maxRunningApps>2</maxRunningApps></queue>
              <queue name="floor"><weight>0.5</weight><minResources>20480 mb, 20 vcores</minResources></queue>
              <queue name="oldest"><schedulingPolicy>fifo</schedulingPolicy></queue>
              <queue name="devs" type="parent"><maxChildResources>memory-mb=6144,vcores=64</maxChildResources></queue>
              <queue name="team">
                <maxResources>50%</maxResources>
                <allowPreemptionFrom>false</allowPreemptionFrom>
                <queue name="x"><maxContainerAllocation>2048 mb, 2 vcores</maxContainerAllocation></queue>
                <queue name="y"><weight>4</weight></queue>
              </queue>
              <queue name="a"/>
              <queue name="b"><fairSharePreemptionTimeout>1</fairSharePreemptionTimeout>
                <fairSharePreemptionThreshold>1</fairSharePreemptionThreshold></queue>
            </queue>
            """;
    private static final String[] SUBMISSIONS = {"ada default", "a.b default", "cy default", "dee default",
        "eve default", "ada heavy", "ada root.team.x", "ada team.y", "ada x", "ada team", "ada fresh",
        "ada deep.er.still", "ada heavy.below", "eve heavy", "cy devs.own"};

    private static final String BEAN = "/jmx?qry=Hadoop:service=ResourceManager,name=QueueMetrics,q0=root,q1=a";
    /** Where docs/fair-scheduler.md says that the reply differs, only types are compared. */
    private static final String OWN_FIGURES = "amMaxResources|maxContainerAllocation|m..imumAllocation";

    private static Path file;
    private static Rivals rivals;

    @BeforeAll
    static void start() throws Exception {
        file = Setup.newFolder("allocations").resolve("fair-scheduler.xml");
        Files.writeString(file, "<allocations>" + QUEUES + "</allocations>");
        String keys = "yarn.scheduler.fair.";
        rivals = new Rivals(Site.standard()
                .set("yarn.resourcemanager.scheduler.class",
                        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler")
                .set(keys + "allocation.file", file)
                .set(keys + "update-interval-ms", 50)
                .set(keys + "preemption", true)
                .set(keys + "waitTimeBeforeKill", 2000)
                .set("yarn.scheduler.increment-allocation-mb", 512)
                .set("yarn.acl.enable", true)
                .set("hadoop.user.group.static.mapping.overrides",
                        "ada=staff;a.b=staff;cy=devs;dee=staff,devs;eve=staff;a=staff;b=staff"));
    }

    @AfterAll
    static void stop() throws Exception {
        rivals.close();
    }

    @Test
    @Order(1)
    void clientsRestAndJmxSeeTheSame() throws Exception {
        Results<Map<String, String>> seen = rivals.run((arena, cluster) -> {
            arena.addNodes(10, 4);
            Tenant.filling(arena, 1, 5).call();
            arena.verdict("ada", arena.submit("ada", "team.x"));
            Web web = new Web(cluster);
            // The Java RM brings its shares up to date on one timer, and its beans on another.
            JsonNode bean = Await.value("the shares", () -> web.json(BEAN),
                    beans -> beans.at("/beans/0/FairShareMB").asInt() == 20 * Arena.GB
                            && beans.at("/beans/0/PendingMB").asInt() == 0);
            Await.value("the demand", () -> web.json("scheduler").findValue("demandResources").get("memory").asInt(),
                    mb -> mb == 5 * Arena.GB);
            Map<String, String> fields = Json.flatten(web.json("scheduler"), OWN_FIGURES);
            for (String queue : List.of("root", "a", "root.floor", "team", "team.x")) {
                fields.put(queue, describe(cluster.client().getQueueInfo(queue)));
            }
            Json.flatten(bean, "").forEach((field, value) -> {
                if (field.matches(".*/(.*(Fair|Min)Share|MaxApps|AmResource|tag.Sched|Allocated(MB|V)|Guaran).*")) {
                    fields.put(field, value);
                }
            });
            return fields;
        });
        // The two round a share differently.
        seen.java().replaceAll((field, value) -> {
            String ours = seen.raddle().get(field);
            boolean isShare = field.matches(".*steadyFair.*/(memory|vCores|value)");
            return isShare && Math.abs(Long.parseLong(value) - Long.parseLong(ours)) <= 1 ? ours : value;
        });
        assertEquals(List.of(), Json.differences(seen.java(), seen.raddle()));
    }

    @Test
    void weightsMinimumsAndMaximumsGiveTheSameShares() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "root.default"), Want.of("ada", "heavy"));
        rivals.assertSameShares(10, Want.of("ada", "a"), Want.of("ada", "heavy"), Want.of("ada", "floor"));
        rivals.assertSameShares(10, Want.of("ada", "team.x"), Want.of("ada", "team.y"), Want.of("cy", "devs.cy"));
    }

    @Test
    void eachPolicyOrdersApplicationsAlike() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "oldest"), Want.of("cy", "oldest"), Want.of("ada", "a"),
                Want.of("cy", "a"));
    }

    @Test
    void sizesRoundUpToTheIncrement() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(1, 4);
            AMRMClient<ContainerRequest> master = arena.master("ada", arena.submit("ada", "a"));
            master.addContainerRequest(
                    new ContainerRequest(Resource.newInstance(1100, 2), null, null, Priority.newInstance(1)));
            return List.of(Await.value("a container", () -> {
                arena.beat();
                return master.allocate(0).getAllocatedContainers();
            }, granted -> !granted.isEmpty()).get(0).getResource());
        });
    }

    @Test
    void aStarvedQueuePreemptsUnderAStrictContract() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            arena.addNodes(4, 4);
            Tenant victim = Tenant.filling(arena, 2, 8);
            Tenant owed = new Tenant(arena, "b", 2, 4);
            Await.until("b to have its half", () -> {
                arena.beat();
                return victim.call().lost.size() >= 4 & owed.call().granted == 4;
            });
            return List.of(victim.contracts, victim.ends());
        });
    }

    @Test
    void jobsLandInTheSameQueuesUnderEachPolicy() throws Exception {
        rivals.assertSameLandings(SUBMISSIONS);
        try {
            reload("first", """
                    <rule name="specified" create="false"/>
                    <rule name="nestedUserQueue"><rule name="secondaryGroupExistingQueue"/></rule>
                    <rule name="primaryGroup" create="false"/>
                    <rule name="default" queue="heavy"/>""");
            rivals.assertSameLandings(SUBMISSIONS);
            reload("second", """
                    <rule name="user" create="false"/>
                    <rule name="specified"/>
                    <rule name="nestedUserQueue" create="false"><rule name="default" queue="team"/></rule>
                    <rule name="reject"/>""");
            rivals.assertSameLandings(SUBMISSIONS);
        } finally {
            reload("last", "");
        }
    }

    /** It leaves out the vcores, since the Java RM sends the maximum in place of the minimum. */
    private static String describe(QueueInfo queue) throws Exception {
        return Fields.of(queue) + " " + List.of(queue.getSchedulerType(), queue.getWeight(), queue.getMaxRunningApp(),
                queue.getMinResourceMemory(), queue.getMaxResourceMemory(),
                queue.getSteadyFairShareMemory() / Arena.GB);
    }

    /** raddle must notice by itself. The Java RM would too, but only after 15 s. */
    private static void reload(String marker, String rules) throws Exception {
        String policy = rules.isEmpty() ? "" : "<queuePlacementPolicy>" + rules + "</queuePlacementPolicy>";
        String queues = QUEUES.replace("<queue name=\"a\"/>", "<queue name='a'/><queue name='" + marker + "'/>");
        Files.writeString(file, "<allocations>" + queues + policy + "</allocations>");
        for (Cluster cluster : rivals.clusters()) {
            if (cluster.kind() == RmKind.JAVA) {
                assertEquals(0, Cli.rmadmin(cluster, "-refreshQueues"));
            }
            Await.until("the new file", () -> new Web(cluster).get("scheduler").body().contains("root." + marker));
        }
    }
}
