package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URL;
import java.net.URLConnection;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.security.authentication.client.AuthenticatedURL;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Json;
import raddle.interop.compare.Stage;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Child;
import raddle.interop.harness.Setup;

/** The web port's replies, and the audit log, field by field. */
class RestTest extends Comparison {
    /** Each RM's own wording, and what grows with time. */
    private static final String OF_APPS =
            "diagnostics|diagnosticsInfo|elapsedTime|memorySeconds|vcoreSeconds|resourceSecondsMap/entry/value";
    private static final String MEASURED = "(mem|cpu)Utilization|resourceUtilization/.*|[uU]tilized.*";
    /** Earlier scenarios have left their mark on these, and the others are each RM's own load. */
    private static final String COUNTERS = "[aA]pps(Submitted|Completed|Failed|Killed)|Aggregate.*|totalNodes"
            + "|(lost|shutdown|rebooted|decommissioned)Nodes|Num(Lost|Shutdown|Rebooted|Decommissioned)NMs"
            + "|.*QueueSize|[cC]ontainerAssignedPerSecond|rmSchedulerBusyPercent";

    private static void see(Stage stage, String label, String path, String varying) throws Exception {
        stage.seeAll(label, Json.flatten(new Web(stage.cluster()).json(path), varying));
    }

    /** With its AM and one container on the first host. */
    private static Master running(Stage stage, String kind) throws Exception {
        Master master = stage.submit(context -> {
            Driver.pin(context, HOST_A);
            context.setApplicationType(kind);
            context.setApplicationTags(Set.of("nightly"));
        }).registered(1);
        master.obtainOn(HOST_A);
        return master;
    }

    @Test
    void anApplicationReadsTheSameThroughItsLife() throws Exception {
        compareOnStockNodes(stage -> {
            Master master = running(stage, "REST");
            App app = master.app();
            String path = "apps/" + app.id();
            String attempt = path + "/appattempts/" + app.attempt(1);
            Container task = master.granted().get(0);
            master.heartbeat();
            for (String part : List.of("", "/appattempts", "/state", "/queue", "/priority", "/timeouts",
                    "/timeouts/LIFETIME", "?deSelects=resourceRequests,timeouts,resourceInfo")) {
                see(stage, "running" + part, path + part, OF_APPS);
            }
            see(stage, "attempt", attempt, OF_APPS);
            see(stage, "container", attempt + "/containers/" + task.getId(), OF_APPS);
            assertEquals(2, new Web(stage.cluster()).json(attempt + "/containers").get("container").size());

            master.finish(FinalApplicationStatus.SUCCEEDED, "all done");
            app.amProcess(1).exit(0);
            app.awaitAttempt(1, YarnApplicationAttemptState.FINISHED);
            stage.cluster().awaitIdle();
            see(stage, "finished", path + "?deSelects=resourceInfo", OF_APPS);
            see(stage, "finished attempts", path + "/appattempts", OF_APPS);
            see(stage, "no containers", attempt + "/containers", OF_APPS);
            stage.see("history", new Web(stage.cluster()).get("/proxy/" + app.id() + "/tasks?all=1").location());
            for (String line : logged(stage, app.id())) {
                stage.see(stage.nextStep(), line);
            }
        });
    }

    /** The audit and summary lines, sorted, without the figures that grow with time. */
    private static Set<String> logged(Stage stage, ApplicationId app) throws Exception {
        Path log = stage.cluster().folder().resolve("rm.log");
        Await.until("the summary", () -> Files.readString(log).contains("appId=" + app));
        Set<String> lines = new TreeSet<>();
        for (String line : Files.readAllLines(log)) {
            if (line.contains(app.toString()) && line.matches(".*(RMAuditLogger|ApplicationSummary): .*")) {
                lines.add(line.replaceFirst(".*(RMAuditLogger|ApplicationSummary): ", "")
                        .replace("localhost", "127.0.0.1")
                        // raddle knows no address for these two, and Hadoop for the second only at times.
                        .replaceAll("\tIP=[^\t]*(?=\tOPERATION=(Register|AM ))", "")
                        .replaceAll("(?<=(memory|vcore)Seconds=)\\d+|\\d+(?= (MB|vcore)-seconds)", "N"));
            }
        }
        assertEquals(8, lines.size(), "submitted, registered, two containers in and out, finished, summary: " + lines);
        return lines;
    }

    @Test
    void waitingRejectedAndKilledApplicationsReadTheSame() throws Exception {
        compareOnStockNodes(stage -> {
            Web web = new Web(stage.cluster());
            App rejected = stage.submitUnchecked(context -> context.setQueue("nowhere"));
            rejected.await(YarnApplicationState.FAILED);
            // For a rejected application, Hadoop has worked out neither a priority nor a partition.
            Map<String, String> fields = Json.flatten(web.json("apps/" + rejected.id()), OF_APPS + "|priority");
            fields.remove("/app/amNodeLabelExpression");
            stage.seeAll("rejected", fields);
            see(stage, "no attempts", "apps/" + rejected.id() + "/appattempts", OF_APPS);

            Master master = running(stage, "REST");
            master.rm().addContainerRequest(master.request().capability(Resource.newInstance(4096, 1))
                    .nodes(new String[] {HOST_A}).relaxLocality(false).build());
            master.heartbeat();
            String path = "apps/" + master.app().id();
            stage.seeAll("asks", Json.flatten(web.json(path).at("/app/resourceRequests"), OF_APPS));
            for (String change : List.of("priority {'priority':99}", "queue {'queue':'root.default'}",
                    "state {'state':'RUNNING'}", "state {'state':'FINISHED'}",
                    "timeout {'timeout':{'type':'LIFETIME','expiryTime':'2099-01-01T00:00:00.000+0000'}}")) {
                Web.Reply reply = web.send("PUT", path + "/" + change.split(" ")[0], change.split(" ")[1]);
                stage.see(change, reply.status());
                stage.seeAll(change, Json.flatten(reply.json(), "remainingTimeInSeconds"));
            }
            // Hadoop answers 202 until the kill is done.
            Await.until("the kill", () -> web.send("PUT", path + "/state", "{'state':'KILLED'}").status() == 200);
            stage.cluster().awaitIdle();
            see(stage, "killed", path + "?deSelects=resourceInfo", "elapsedTime|.*Seconds|resourceSecondsMap/.*");
            stage.see("its page", web.get("/proxy/" + master.app().id() + "/").location()
                    .replaceFirst("http://[^/]*", ""));
        });
    }

    @Test
    void filtersChooseTheSameApplications() throws Exception {
        compareOnStockNodes(stage -> {
            Web web = new Web(stage.cluster());
            App killed = stage.submit(context -> {
                context.setApplicationType("Sieve");
                context.setApplicationName("killed");
                context.setUnmanagedAM(true);
            });
            killed.kill();
            long end = killed.report().getFinishTime();
            Await.until("a later moment", () -> System.currentTimeMillis() > end + 1);
            long start = running(stage, "Sieve").app().report().getStartTime();
            for (String filter : List.of("", "states=running,KILLED", "states=RUNNING&states=FAILED", "state=killed",
                    "finalStatus=KILLED", "finalStatus=UNDEFINED", "user=" + System.getProperty("user.name"),
                    "user=nobody", "queue=default", "queue=root.default", "applicationTags=NIGHTLY,other",
                    "name=killed", "startedTimeBegin=" + start, "startedTimeEnd=" + (start - 1),
                    "finishedTimeBegin=1", "finishedTimeEnd=" + (end - 1), "limit=5")) {
                JsonNode found = web.json("apps?applicationTypes=sieve&" + filter);
                stage.see(stage.nextStep(), Stage.normalise(filter) + ": " + (found.get("apps").isEmpty() ? found
                        : new TreeSet<>(found.findValuesAsText("state"))));
            }
            assertEquals(1, web.json("apps?limit=1").at("/apps/app").size());
            see(stage, "counts", "appstatistics?applicationTypes=SIEVE", "");
            see(stage, "some counts", "appstatistics/?states=running", "");
        });
    }

    @Test
    void theClusterReadsTheSame() throws Exception {
        compareOnStockNodes(stage -> {
            Master master = running(stage, "REST");
            master.heartbeat();
            see(stage, "info", "info", ".*BuildVersion|.*BuiltOn");
            see(stage, "user", "userinfo?user.name=ada", "");
            see(stage, "metrics", "metrics", MEASURED + "|" + COUNTERS);
            see(stage, "nodes", "nodes?states=running,UNHEALTHY", MEASURED + "|version");
            see(stage, "node", "nodes/" + stage.cluster().node(HOST_A).id(), MEASURED);
            see(stage, "no nodes", "nodes?states=NEW", "");
            for (String query : List.of("get-node-labels", "get-node-to-labels", "label-mappings")) {
                see(stage, query, query, "");
            }
            for (String bean : List.of("ClusterMetrics", "QueueMetrics,q0=root", "QueueMetrics,q0=root,q1=default")) {
                Map<String, String> fields = Json.flatten(new Web(stage.cluster())
                        .json("/jmx?qry=Hadoop:service=ResourceManager,name=" + bean).at("/beans/0"),
                        MEASURED + "|" + COUNTERS + "|running_0|.*(Guaranteed|MaxCapacity|AMResourceLimit)VCores");
                // docs/monitoring.md lists these as absent.
                fields.keySet().removeIf(name -> name.matches(".*(Delay|Local|OffSwitch|Unmanaged|RmEventProc).*"));
                stage.seeAll(bean, fields);
            }
        });
    }

    @Test
    void hadoopsHttpClientIsKnownByItsLogin() throws Exception {
        compareOnStockNodes(stage -> {
            URL page = URI.create(new Web(stage.cluster()).address() + "/ws/v1/cluster/userinfo").toURL();
            URLConnection connection = new AuthenticatedURL().openConnection(page, new AuthenticatedURL.Token());
            connection.setRequestProperty("Accept", "application/json");
            assertEquals(System.getProperty("user.name"),
                    new ObjectMapper().readTree(connection.getInputStream()).get("requestedUser").asText());
        });
    }

    @Test
    void errorsHaveTheSameStatusAndClass() throws Exception {
        compareOnStockNodes(stage -> {
            Web web = new Web(stage.cluster());
            // Hadoop checks some parameters only as it comes to an application.
            stage.unmanaged();
            for (String path : List.of("apps/x", "apps/application_1_1/state", "apps/application_1_1/appattempts",
                    "apps?finalStatus=x", "apps?limit=0", "apps?startedTimeBegin=-1", "apps?deSelects=x",
                    "apps?finishedTimeBegin=2&finishedTimeEnd=1", "appstatistics?applicationTypes=a,b",
                    "nodes?states=x")) {
                stage.see(path, web.get(path).verdict());
            }
            for (String path : List.of("apps/application_1_0001", "apps?states=x", "apps?limit=x", "apps?queue=x",
                    "nodes/x", "nodes/x:1")) {
                stage.see(path, web.get(path).status() + " " + web.get(path).json());
            }
            stage.see("kill", web.send("PUT", "apps/application_1_1/state", "{'state':'KILLED'}").verdict());
            stage.see("proxy", web.get("/proxy/application_1_1/").status());
        });
    }

    @Test
    void theProxyFollowsTheMasterAndNamesTheVisitor() throws Exception {
        compareOnStockNodes(stage -> {
            HttpServer pages = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
            pages.createContext("/", exchange -> {
                byte[] body = (exchange.getRequestMethod() + " " + exchange.getRequestURI() + " "
                        + exchange.getRequestHeaders().get("Cookie") + " "
                        + new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8))
                        .getBytes(StandardCharsets.UTF_8);
                boolean moved = exchange.getRequestURI().getPath().endsWith("/old");
                if (moved) {
                    exchange.getResponseHeaders().add("Location", "/ui/new");
                }
                exchange.sendResponseHeaders(moved ? 302 : 200, body.length);
                exchange.getResponseBody().write(body);
                exchange.close();
            });
            pages.start();
            try {
                Web web = new Web(stage.cluster());
                App app = stage.submit();
                Master master = app.registered(1);
                String url = "127.0.0.1:" + pages.getAddress().getPort() + "/ui";
                master.rm().updateTrackingUrl(url);
                master.heartbeatUntil("the new URL", () -> app.report().getOriginalTrackingUrl().equals(url));
                for (String rest : List.of("", "/", "/a/b?c=d&user.name=ada", "/old")) {
                    stage.see("GET " + rest, web.get("/proxy/" + app.id() + rest));
                }
                stage.see("PUT", web.send("PUT", "/proxy/" + app.id() + "/a", "text"));
                stage.see("POST", web.send("POST", "/proxy/" + app.id() + "/a", "text").status());
            } finally {
                pages.stop(0);
            }
        });
    }

    @Test
    void thePythonClientSubmitsWatchesAndKills() throws Exception {
        compareOnStockNodes(stage -> {
            Path result = stage.folder().resolve("result.json");
            String address = new Web(stage.cluster()).address();
            python(stage, "rest_client.py", address, result.toString());
            JsonNode seen = new ObjectMapper().readTree(result.toFile());
            assertEquals("hello from the file", seen.get("output").asText());
            assertTrue(seen.get("listed").asBoolean());
            stage.seeAll("client", Json.flatten(seen, ""));
            if (stage.isRaddle()) {
                python(stage, "check_openapi.py", address, seen.get("id").asText());
            }
        });
    }

    private static void python(Stage stage, String script, String address, String argument) throws Exception {
        new Child(stage.folder().resolve(script + ".log"), Map.of("PYTHONPATH", Setup.REST_CLIENTS.toString()),
                List.of("python3", Setup.resource(script).toString(), address, argument)).awaitSuccess();
    }
}
