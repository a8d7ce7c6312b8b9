package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.SignalContainerCommand;
import org.apache.hadoop.yarn.api.records.URL;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.driver.App;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;

/** Running containers through NMClient. */
class ContainerTest extends Comparison {
    @Test
    void exitStatusReachesTheMaster() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            assertEquals(3, master.run(master.obtain(), "exit 3").getExitStatus());
            for (String command : List.of("true", "no-such-command", "kill -KILL \\$\\$")) {
                stage.seeAll(command, Fields.of(master.run(master.obtain(), command)));
            }
        });
    }

    @Test
    void failureCarriesTheTailOfStderr() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtain());
            task.order("echo out of cheese >&2; exit 1");
            String diagnostics = master.awaitCompletion(task.id()).getDiagnostics();
            assertTrue(diagnostics.contains("out of cheese"), diagnostics);
        });
    }

    @Test
    void masterCanQueryAndStopAContainer() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container container = master.obtain();
            Puppet task = master.start(container);
            ContainerStatus running = master.nodes().getContainerStatus(container.getId(), container.getNodeId());
            stage.seeAll("running", Fields.of(running));
            stage.see("size", running.getCapability());
            master.nodes().stopContainer(container.getId(), container.getNodeId());
            assertEquals(ContainerExitStatus.KILLED_BY_APPMASTER, master.awaitCompletion(task.id()).getExitStatus());
            task.awaitGone();
        });
    }

    @Test
    void containerThatWasNotStartedIsUnknownToItsNode() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container container = master.obtain();
            stage.seeRefusal("status",
                    () -> master.nodes().getContainerStatus(container.getId(), container.getNodeId()));
        });
    }

    @Test
    void containerOverItsMemoryIsKilled() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Puppet task =
                    master.start(master.obtain(master.request().capability(Resource.newInstance(128, 1)).build()));
            task.order("python3 -c 'import signal; held = b\"x\" * 200_000_000; signal.pause()'");
            ContainerStatus status = master.awaitCompletion(task.id());
            assertEquals(ContainerExitStatus.KILLED_EXCEEDED_PMEM, status.getExitStatus());
            // Spark looks for this text.
            assertTrue(status.getDiagnostics().contains("of 128 MB physical memory used"), status.getDiagnostics());
        });
    }

    @Test
    void environmentIsExpanded() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Container container = master.obtain();
            ContainerLaunchContext launch = stage.puppet();
            launch.setEnvironment(
                    Map.of("A_PATH", "{{Z_BASE}}/lib<CPS>$Z_BASE/etc", "Z_BASE", "/opt", "LOGS", "<LOG_DIR>"));
            Map<String, String> environment = master.start(container, launch).environment();
            assertEquals("/opt/lib:/opt/etc", environment.get("A_PATH"));
            assertEquals(environment.get("LOG_DIRS"), environment.get("LOGS"));
            assertEquals(container.getNodeId().toString(),
                    environment.get("NM_HOST") + ":" + environment.get("NM_PORT"));
            Stream.of("CONTAINER_ID", "USER", "LOGNAME").forEach(name -> stage.see(name, environment.get(name)));
        });
    }

    @Test
    void masterGetsItsCredentialsAndSubmitTime() throws Exception {
        compare(stage -> {
            Credentials sent = new Credentials();
            sent.addSecretKey(new Text("secret"), new byte[300]);
            sent.addToken(new Text("other"), new org.apache.hadoop.security.token.Token<>(
                    new byte[] {1}, new byte[] {2}, new Text("OTHER_KIND"), new Text("service")));
            DataOutputBuffer bytes = new DataOutputBuffer();
            sent.writeTokenStorageToStream(bytes);
            App app = stage.submit(context ->
                    context.getAMContainerSpec().setTokens(ByteBuffer.wrap(bytes.getData(), 0, bytes.getLength())));
            Puppet master = app.amProcess(1);
            assertArrayEquals(new byte[300], master.credentials().getSecretKey(new Text("secret")));
            assertEquals(sent.getToken(new Text("other")), master.credentials().getToken(new Text("other")));
            stage.see("tokens", master.credentials().numberOfTokens());
            stage.see("submit time", master.environment().get("APP_SUBMIT_TIME_ENV"));
            stage.differs("submit time is in the report", app.report().getSubmitTime() > 0, false, true);
            stage.see("proxy base", master.environment().get("APPLICATION_WEB_PROXY_BASE"));
        });
    }

    @Test
    void resourcesOfEveryTypeAreLocalised() throws Exception {
        compare(stage -> {
            Path jar = stage.folder().resolve("job.jar");
            try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(jar))) {
                for (String name : List.of("lib/inner.txt", "outer.txt")) {
                    zip.putNextEntry(new ZipEntry(name));
                    zip.write(name.getBytes(StandardCharsets.UTF_8));
                }
            }
            ContainerLaunchContext launch = stage.puppet();
            launch.setLocalResources(Map.of(
                    "nested/file", resource(jar, LocalResourceType.FILE, null),
                    "archive", resource(jar, LocalResourceType.ARCHIVE, null),
                    "pattern", resource(jar, LocalResourceType.PATTERN, "(?:classes/|lib/).*")));
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtain(), launch);
            assertEquals("outer.txt", task.ask("cat archive/outer.txt"));
            stage.see("files", task.ask("find -L nested archive pattern -type f -not -name '.*' | sort"));
        });
    }

    @Test
    void changedResourceFailsTheContainer() throws Exception {
        compare(stage -> {
            LocalResource stale = resource(
                    Files.writeString(stage.folder().resolve("input"), "text"), LocalResourceType.FILE, null);
            stale.setTimestamp(1);
            ContainerLaunchContext launch = Driver.shell("true");
            launch.setLocalResources(Map.of("input", stale));
            Master master = stage.unmanaged();
            Container container = master.obtain();
            master.nodes().startContainer(container, launch);
            assertEquals(ContainerExitStatus.INVALID, master.awaitCompletion(container.getId()).getExitStatus());
        });
    }

    @Test
    void clientCanSignalAContainer() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            Puppet task = master.start(master.obtain());
            task.ask("trap 'exit 33' TERM");
            stage.client().signalToContainer(task.id(), SignalContainerCommand.GRACEFUL_SHUTDOWN);
            assertEquals(33, master.awaitCompletion(task.id()).getExitStatus());
            Puppet stubborn = master.start(master.obtain());
            stubborn.ask("trap '' TERM");
            stage.client().signalToContainer(stubborn.id(), SignalContainerCommand.FORCEFUL_SHUTDOWN);
            stage.seeAll("forced", Fields.of(master.awaitCompletion(stubborn.id())));
        });
    }

    @Test
    void liveContainersAreReported() throws Exception {
        compare(stage -> {
            App app = stage.submit();
            Master master = app.registered(1);
            Puppet task = master.start(master.obtain());
            master.run(master.obtain(), "true");
            assertEquals(List.of(app.amProcess(1).id(), task.id()), stage.client().getContainers(app.attempt(1))
                    .stream().map(ContainerReport::getContainerId).sorted().toList());
            stage.seeAll("master", Fields.of(stage.client().getContainerReport(app.amProcess(1).id())));
            ContainerReport report = stage.client().getContainerReport(task.id());
            stage.seeAll("task", Fields.of(report));
            stage.seeAll("links", Fields.read(report, "LogUrl", "NodeHttpAddress"));
        });
    }

    private static LocalResource resource(Path file, LocalResourceType type, String pattern) throws IOException {
        return LocalResource.newInstance(URL.fromURI(file.toUri()), type, LocalResourceVisibility.APPLICATION,
                Files.size(file), Files.getLastModifiedTime(file).toMillis(), pattern);
    }
}
