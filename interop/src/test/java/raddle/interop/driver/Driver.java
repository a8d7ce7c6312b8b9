package raddle.interop.driver;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.util.RackResolver;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Setup;

/** Submits applications through the stock client, and can end them all. */
public class Driver {
    public static final Resource SMALL = Resource.newInstance(256, 1);

    private final Cluster cluster;
    private final Path folder;
    private final List<App> apps = new CopyOnWriteArrayList<>();

    public Driver(Cluster cluster) throws IOException {
        this.cluster = cluster;
        folder = Files.createTempDirectory(cluster.folder(), "driver-");
    }

    public Cluster cluster() {
        return cluster;
    }

    public YarnClient client() {
        return cluster.client();
    }

    /** A folder for this test's own files. */
    public Path folder() {
        return folder;
    }

    /** A launch of the shell command, with no resources or environment. */
    public static ContainerLaunchContext shell(String command) {
        return ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of(command), null, null, null);
    }

    /** A launch of a {@link Puppet}. */
    public ContainerLaunchContext puppet() {
        return shell("exec bash %s %s 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
                .formatted(Setup.resource("puppet.sh"), folder));
    }

    /** A submission whose AM is a small {@link Puppet}. */
    public ApplicationSubmissionContext submission() throws IOException, YarnException {
        ApplicationSubmissionContext context = client().createApplication().getApplicationSubmissionContext();
        context.setApplicationName("interop");
        context.setResource(SMALL);
        context.setAMContainerSpec(puppet());
        return context;
    }

    public App submit() throws Exception {
        return submit(context -> {});
    }

    public App submit(Consumer<ApplicationSubmissionContext> changes) throws Exception {
        ApplicationSubmissionContext context = submission();
        changes.accept(context);
        App app = track(context);
        client().submitApplication(context);
        return app;
    }

    /** Submits without the wait in which YarnClient may or may not see an early failure. */
    public App submitUnchecked(Consumer<ApplicationSubmissionContext> changes) throws Exception {
        ApplicationSubmissionContext context = submission();
        changes.accept(context);
        App app = track(context);
        protocol().submitApplication(SubmitApplicationRequest.newInstance(context));
        return app;
    }

    /** The client protocol without YarnClient's conveniences. */
    public ApplicationClientProtocol protocol() throws IOException {
        return ClientRMProxy.createRMProxy(cluster.conf(), ApplicationClientProtocol.class);
    }

    /** The registered AM of a new application that has no AM container. */
    public Master unmanaged() throws Exception {
        return submit(context -> context.setUnmanagedAM(true)).registered(1);
    }

    /** Lets the AM of a submission run only on {@code host}. */
    public static void pin(ApplicationSubmissionContext context, String host) {
        Priority first = Priority.newInstance(0);
        context.setAMContainerResourceRequests(List.of(
                ResourceRequest.newInstance(first, ResourceRequest.ANY, SMALL, 1, false),
                ResourceRequest.newInstance(first, RackResolver.resolve(host).getNetworkLocation(), SMALL, 1, false),
                ResourceRequest.newInstance(first, host, SMALL, 1, true)));
    }

    /** Ends every application submitted here. */
    public void killAll() throws Exception {
        for (App app : apps) {
            app.close();
        }
    }

    private App track(ApplicationSubmissionContext context) {
        App app = new App(this, context);
        apps.add(app);
        return app;
    }
}
