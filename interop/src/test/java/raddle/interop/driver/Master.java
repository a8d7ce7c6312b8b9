package raddle.interop.driver;

import java.lang.reflect.UndeclaredThrowableException;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NMToken;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.NMTokenCache;
import raddle.interop.harness.Await;
import raddle.interop.harness.Node;

/** Plays an application's AM from inside the test, with the stock AMRMClient and NMClient. */
public final class Master {
    private final Driver driver;
    private final App app;
    private final org.apache.hadoop.security.token.Token<?> token;
    private final UserGroupInformation identity;
    private final AMRMClient<ContainerRequest> rm = AMRMClient.createAMRMClient();
    private final NMClient nodes = NMClient.createNMClient();
    private final NMTokenCache nodeTokenCache = new NMTokenCache();

    // Everything the RM has said so far.
    private final List<Container> granted = new ArrayList<>();
    private final List<ContainerStatus> completed = new ArrayList<>();
    private final List<NodeReport> nodeUpdates = new ArrayList<>();
    private final List<NMToken> nodeTokens = new ArrayList<>();

    private RegisterApplicationMasterResponse registration;
    private long lastRequestId;

    Master(Driver driver, App app, org.apache.hadoop.security.token.Token<?> token) throws Exception {
        this.driver = driver;
        this.app = app;
        this.token = token;
        identity = holderOf(token);
        Configuration conf = driver.cluster().conf();
        rm.setNMTokenCache(nodeTokenCache);
        nodes.setNMTokenCache(nodeTokenCache);
        nodes.cleanupRunningContainersOnStop(false);
        nodes.init(conf);
        nodes.start();
        rm.init(conf);
        asMaster(() -> {
            rm.start();
            return rm;
        });
    }

    public App app() {
        return app;
    }

    public AMRMClient<ContainerRequest> rm() {
        return rm;
    }

    public NMClient nodes() {
        return nodes;
    }

    public NMTokenCache nodeTokenCache() {
        return nodeTokenCache;
    }

    /** The token this attempt started with. */
    public org.apache.hadoop.security.token.Token<?> token() {
        return token;
    }

    public RegisterApplicationMasterResponse registration() {
        return registration;
    }

    public List<Container> granted() {
        return granted;
    }

    public List<ContainerStatus> completed() {
        return completed;
    }

    public List<NMToken> nodeTokens() {
        return nodeTokens;
    }

    /** The AM protocol without AMRMClient's book-keeping. */
    public ApplicationMasterProtocol protocol() throws Exception {
        return protocol(token);
    }

    /** The AM protocol on a new connection that logs in with the given token. */
    public ApplicationMasterProtocol protocol(org.apache.hadoop.security.token.Token<?> login) throws Exception {
        PrivilegedExceptionAction<ApplicationMasterProtocol> connect =
                () -> ClientRMProxy.createRMProxy(driver.cluster().conf(), ApplicationMasterProtocol.class);
        return holderOf(login).doAs(connect);
    }

    public void register() throws Exception {
        register(Map.of());
    }

    public void register(Map<Set<String>, PlacementConstraint> constraints) throws Exception {
        registration =
                asMaster(() -> rm.registerApplicationMaster("am.test", 4321, "http://am.test:1234/ui", constraints));
    }

    public void finish(FinalApplicationStatus status, String diagnostics) throws Exception {
        asMaster(() -> {
            rm.unregisterApplicationMaster(status, diagnostics, "http://history.test:1234/job");
            return rm;
        });
    }

    public AllocateResponse heartbeat() throws Exception {
        AllocateResponse response = asMaster(() -> rm.allocate(0.25f));
        granted.addAll(response.getAllocatedContainers());
        completed.addAll(response.getCompletedContainersStatuses());
        nodeUpdates.addAll(response.getUpdatedNodes());
        nodeTokens.addAll(response.getNMTokens());
        return response;
    }

    /** Sends heartbeats until the condition holds. */
    public void heartbeatUntil(String what, Callable<Boolean> condition) throws Exception {
        Await.until(what, () -> {
            heartbeat();
            return condition.call();
        });
    }

    /** Sends heartbeats until a node that was lost runs again, which takes a JVM a long time. */
    public void heartbeatWhileStarting(Node node) throws Exception {
        node.process().await("it registers", () -> {
            heartbeat();
            return driver.cluster().report(node.id()).filter(it -> it.getNodeState() == NodeState.RUNNING).isPresent();
        });
    }

    /** A request for a small container anywhere, with an id of its own. */
    public ContainerRequest.ContainerRequestBuilder request() {
        return ContainerRequest.newBuilder()
                .capability(Driver.SMALL)
                .priority(Priority.newInstance(1))
                .allocationRequestId(++lastRequestId);
    }

    public ContainerRequest requestOn(String host) {
        return request().nodes(new String[] {host}).relaxLocality(false).build();
    }

    public List<Container> grantedFor(ContainerRequest request) {
        return granted.stream()
                .filter(container -> container.getAllocationRequestId() == request.getAllocationRequestId())
                .toList();
    }

    /** Waits for containers that were asked for, then withdraws the request as a real AM does. */
    public List<Container> awaitGrants(ContainerRequest request, int count) throws Exception {
        heartbeatUntil(count + " containers for " + request, () -> grantedFor(request).size() >= count);
        IntStream.range(0, count).forEach(each -> rm.removeContainerRequest(request));
        return grantedFor(request);
    }

    public List<Container> obtain(ContainerRequest request, int count) throws Exception {
        IntStream.range(0, count).forEach(each -> rm.addContainerRequest(request));
        return awaitGrants(request, count);
    }

    public Container obtain(ContainerRequest request) throws Exception {
        return obtain(request, 1).get(0);
    }

    public Container obtain() throws Exception {
        return obtain(request().build());
    }

    public Container obtainOn(String host) throws Exception {
        return obtain(requestOn(host));
    }

    /** Starts a puppet in the container. */
    public Puppet start(Container container) throws Exception {
        return start(container, driver.puppet());
    }

    /** Starts a launch made from {@link Driver#puppet}, and waits until it runs. */
    public Puppet start(Container container, ContainerLaunchContext launch) throws Exception {
        nodes.startContainer(container, launch);
        Puppet puppet = Puppet.await(driver.folder(), container.getId());
        heartbeatUntil(container.getId() + " to run", () ->
                nodes.getContainerStatus(container.getId(),
                        container.getNodeId()).getState() == ContainerState.RUNNING);
        return puppet;
    }

    /** Runs a shell command in the container to its end. */
    public ContainerStatus run(Container container, String command) throws Exception {
        nodes.startContainer(container, Driver.shell(command));
        return awaitCompletion(container.getId());
    }

    public ContainerStatus awaitCompletion(ContainerId id) throws Exception {
        Supplier<Optional<ContainerStatus>> find =
                () -> completed.stream().filter(status -> status.getContainerId().equals(id)).findFirst();
        heartbeatUntil(id + " to complete", () -> find.get().isPresent());
        return find.get().orElseThrow();
    }

    /** Waits until the RM tells this AM that the node is in the state, and forgets earlier news. */
    public NodeReport awaitNodeUpdate(NodeId node, NodeState state) throws Exception {
        Supplier<Optional<NodeReport>> find = () -> nodeUpdates.stream()
                .filter(report -> report.getNodeId().equals(node) && report.getNodeState() == state)
                .findFirst();
        heartbeatUntil("news that " + node + " is " + state, () -> find.get().isPresent());
        NodeReport update = find.get().orElseThrow();
        nodeUpdates.clear();
        return update;
    }

    void disconnect() {
        nodes.stop();
        rm.stop();
    }

    private UserGroupInformation holderOf(org.apache.hadoop.security.token.Token<?> login) {
        UserGroupInformation holder = UserGroupInformation.createRemoteUser(app.id().toString());
        org.apache.hadoop.security.token.Token<?> copy = login.copyToken();
        copy.setService(ClientRMProxy.getAMRMTokenService(driver.cluster().conf()));
        holder.addToken(copy);
        return holder;
    }

    private <T> T asMaster(PrivilegedExceptionAction<T> action) throws Exception {
        try {
            return identity.doAs(action);
        } catch (UndeclaredThrowableException wrapped) {
            throw (Exception) wrapped.getCause();
        }
    }
}
