package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.protocolrecords.UpdateApplicationPriorityRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Json;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Web;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Site;
import raddle.interop.queues.Rivals.Results;
import raddle.interop.queues.Rivals.Want;

/** The Capacity Scheduler's created queues, placement rules, user weights and priority ACLs, on both RMs. */
class CreatedQueuesTest {
    private static final String QUEUES = """
            root.queues=default,users,old,weighed,ranked
            root.default.capacity=10
            root.users.capacity=40
            root.users.queues=fixed
            root.users.fixed.capacity=1w
            root.users.fixed.user-limit-factor=-1
            root.users.auto-queue-creation-v2.enabled=true
            root.users.auto-queue-creation-v2.template.capacity=4w
            root.users.auto-queue-creation-v2.leaf-template.capacity=2w
            root.users.*.auto-queue-creation-v2.template.maximum-capacity=25
            root.users.vip.capacity=5w
            root.old.capacity=20
            root.old.auto-create-child-queue.enabled=true
            root.old.leaf-queue-template.capacity=50
            root.old.leaf-queue-template.user-limit-factor=20
            root.weighed.capacity=20
            root.weighed.user-limit-factor=20
            root.weighed.minimum-user-limit-percent=10
            root.weighed.user-settings.ada.weight=3
            root.ranked.capacity=10
            root.ranked.acl_application_max_priority=[user=ada max_priority=8 default_priority=6] \
            [user=lead group=devs max_priority=3 default_priority=2]
            maximum-am-resource-percent=1
            queue-mappings=u:old1:old.%user,u:old2:old.%user,u:ada:users.%primary_group.%user,u:bo:%user,g:devs:ranked
            mapping-rule-format=legacy
            """;
    private static final String RULES = """
            {"rules": [
              {"type": "application", "matches": "banned", "policy": "reject"},
              {"type": "application", "matches": "nightly", "policy": "applicationName", "parentQueue": "root.users"},
              {"type": "user", "matches": "bo", "policy": "setDefaultQueue", "value": "root.weighed"},
              {"type": "user", "matches": "bo", "policy": "user", "parentQueue": "root.users", "create": false,
               "fallbackResult": "placeDefault"},
              {"type": "group", "matches": "devs", "policy": "primaryGroupUser", "parentQueue": "root.users"},
              {"type": "user", "matches": "dee", "policy": "secondaryGroup", "fallbackResult": "reject"},
              {"type": "user", "matches": "eve", "policy": "secondaryGroup", "fallbackResult": "reject"},
              {"type": "user", "matches": "*", "policy": "custom", "customPlacement": "root.old.%user"}
            ]}""";
    private static final String[] SUBMISSIONS = {"ada default", "bo default", "cy default", "dee default",
        "eve default", "a.b default", "old1 default", "eve default nightly", "eve default banned", "ada fixed",
        "ada root.users.mine", "ada root.users.one.two", "ada root.users.p.q.r", "ada root.old.mine", "ada root.new",
        "ada users", "ada root.users.fixed.below"};

    private static Rivals rivals;

    @BeforeAll
    static void start() throws Exception {
        Site site = Site.standard()
                .set("yarn.scheduler.minimum-allocation-mb", Arena.GB)
                .set("yarn.acl.enable", true)
                .set("yarn.cluster.max-application-priority", 10)
                .set("yarn.scheduler.queue-placement-rules.app-name", "nightly:weighed")
                .set("yarn.scheduler.capacity.mapping-rule-json", RULES)
                .set("hadoop.user.group.static.mapping.overrides",
                        "ada=staff;bo=staff;cy=devs;dee=staff,weighed;eve=staff;a.b=staff;old1=staff;old2=staff");
        for (String line : QUEUES.split("\n")) {
            site = site.set("yarn.scheduler.capacity." + line.split("=")[0], line.split("=", 2)[1]);
        }
        rivals = new Rivals(site);
    }

    @AfterAll
    static void stop() throws Exception {
        rivals.close();
    }

    @Test
    void jobsLandInTheSameQueuesUnderBothFormats() throws Exception {
        rivals.assertSameLandings(SUBMISSIONS);
        switchFormat("legacy", "json");
        try {
            rivals.assertSameLandings(SUBMISSIONS);
        } finally {
            switchFormat("json", "legacy");
        }
    }

    @Test
    void createdQueuesShareByTheirTemplates() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "fixed"), Want.of("ada", "root.users.plain"),
                Want.of("ada", "root.users.vip"));
        rivals.assertSameShares(10, Want.of("ada", "root.users.group.member"));
        rivals.assertSameShares(10, Want.of("old1", "default"), Want.of("old2", "default"));
    }

    @Test
    void usersShareByTheirWeights() throws Exception {
        rivals.assertSameShares(10, Want.of("ada", "weighed"), Want.of("bo", "weighed"));
    }

    @Test
    void priorityAclsGiveAndRefuseTheSame() throws Exception {
        rivals.assertSame((arena, cluster) -> {
            List<Object> seen = new ArrayList<>();
            for (String user : List.of("ada", "cy", "eve")) {
                seen.add(arena.landing(user, "ranked", context -> context.setPriority(null)));
                for (int priority : List.of(3, 8, 9)) {
                    seen.add(arena.landing(user, "ranked",
                            context -> context.setPriority(Priority.newInstance(priority))));
                }
            }
            ApplicationId app = arena.submit("cy", "ranked");
            arena.verdict("cy", app);
            for (int priority : List.of(3, 4)) {
                try {
                    seen.add(arena.as("cy").updateApplicationPriority(UpdateApplicationPriorityRequest.newInstance(
                            app, Priority.newInstance(priority))).getApplicationPriority());
                } catch (YarnException refusal) {
                    seen.add("refused");
                }
            }
            return seen;
        });
    }

    @Test
    void restSaysHowEachQueueCameToBe() throws Exception {
        Results<Map<String, String>> seen = rivals.run((arena, cluster) -> {
            arena.addNodes(1, 4);
            arena.verdict("ada", arena.submit("ada", "root.users.group.member"));
            arena.verdict("old1", arena.submit("old1", "default"));
            Map<String, String> fields = Json.flatten(new Web(cluster).json("scheduler"), "");
            fields.keySet().removeIf(field -> !field.matches(".*]/(creationMethod|autoCreationEligibility|queueType"
                    + "|autoCreateChildQueueEnabled|isAutoCreatedLeafQueue|userLimitFactor|mode)"));
            return fields;
        });
        assertEquals(List.of(), Json.differences(seen.java(), seen.raddle()));
    }

    private static void switchFormat(String from, String to) throws Exception {
        for (Cluster cluster : rivals.clusters()) {
            Path file = cluster.confFolder().resolve("capacity-scheduler.xml");
            Files.writeString(file, Files.readString(file).replace(">" + from + "<", ">" + to + "<"));
            assertEquals(0, Cli.rmadmin(cluster, "-refreshQueues"));
        }
    }
}
