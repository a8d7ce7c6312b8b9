package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static raddle.interop.harness.Cluster.HOST_A;
import static raddle.interop.harness.Cluster.HOST_B;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URLConnection;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.cli.LogsCLI;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.App;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Child;

/** Containers' logs on the nodes' web ports, and the commands that read them. */
class LogsTest extends Comparison {
    @Test
    void nodesServeLogsAlike() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container task = master.obtain();
            master.run(task, "printf 0123456789 ><LOG_DIR>/digits");
            String node = "http://" + task.getNodeHttpAddress();
            String logs = node + "/ws/v1/node/containers/" + task.getId() + "/logs";
            for (String query : List.of("", "?size=4", "?size=-4", "?size=-40")) {
                // The rule under the title is as long as the title, which holds a port.
                stage.see("file" + query, get(logs + "/digits" + query)
                        .replaceAll("=+", "=").replaceAll("Time:\\w{3} \\w{3} \\d\\d [\\d:]{8} [+-]\\d{4} \\d{4}", ""));
            }
            JsonNode listing = new ObjectMapper().readTree(get(logs));
            stage.see("listing", listing.has("containerLogsInfo") + " " + listing.findValues("logAggregationType"));
            stage.see("size", listing.findParents("fileName").stream()
                    .filter(file -> file.get("fileName").asText().equals("digits")).findAny().orElseThrow()
                    .get("fileSize"));
            String page = get(node + "/node/containerlogs/" + task.getId() + "/someone/digits?start=-4");
            assertTrue(page.contains("6789") && !page.contains("56789"), page);
        });
    }

    @Test
    void yarnLogsPrintsARunningMastersLog() throws Exception {
        compare(stage -> {
            if (!stage.isRaddle()) {
                return;
            }
            App app = stage.submit();
            app.registered(1);
            app.amProcess(1).ask("echo the master speaks >>${LOG_DIRS%%,*}/stdout");
            // The command prints to standard output, so it needs a process of its own.
            Child logs = Child.hadoop(stage.folder().resolve("logs.log"), stage.cluster().confFolder(),
                    LogsCLI.class.getName(), "-applicationId", app.id().toString(), "-am", "1");
            logs.awaitSuccess();
            assertTrue(logs.output().contains("\nthe master speaks\n"), logs.output());
        });
    }

    @Test
    void raddleLogsFollowsAContainerAndReadsAnEndedApplication() throws Exception {
        compare(stage -> {
            if (!stage.isRaddle()) {
                return;
            }
            Master master = stage.unmanaged();
            master.run(master.obtainOn(HOST_A), "echo it broke ><LOG_DIR>/stderr; exit 3");
            Puppet task = master.start(master.obtainOn(HOST_B));
            task.order("seq 1 9000");
            try (Child follower = stage.cluster().raddle("logs", task.id(), "--file", "stdout", "--follow")) {
                follower.await("the first lines", () -> follower.output().endsWith("\n9000\n"));
                task.order("seq 9001 9999; exit");
                master.awaitCompletion(task.id());
                follower.awaitSuccess();
                List<String> expected = new ArrayList<>();
                while (expected.size() < 9999) {
                    expected.add(String.valueOf(expected.size() + 1));
                }
                assertEquals(expected, follower.output().lines().toList());
            }
            master.finish(FinalApplicationStatus.SUCCEEDED, "");
            master.app().await(YarnApplicationState.FINISHED);

            Child all = stage.cluster().raddle("logs", master.app().id());
            all.awaitSuccess();
            assertTrue(all.output().contains(HOST_A + ", exit status 3 <==\nit broke\n"), all.output());
            assertTrue(all.output().contains("\n9999\n"));
            assertFalse(all.output().contains("export CONTAINER_ID"), "The launch script was printed");
        });
    }

    @Test
    void raddleKillWorksUnderEitherResourceManager() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Child kill = stage.cluster().raddle("kill", master.app().id(), "--reason", "wrong date");
            kill.awaitSuccess();
            stage.see("printed", kill.output());
            assertTrue(master.app().await(YarnApplicationState.KILLED).getDiagnostics().contains("wrong date"));
        });
    }

    private static String get(String url) throws IOException {
        URLConnection connection = URI.create(url).toURL().openConnection();
        connection.setRequestProperty("Accept", "application/json, text/plain, text/html");
        try (InputStream in = connection.getInputStream()) {
            return new String(in.readAllBytes(), StandardCharsets.UTF_8);
        }
    }
}
