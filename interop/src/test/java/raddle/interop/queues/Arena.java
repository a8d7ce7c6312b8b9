package raddle.interop.queues;

import java.io.IOException;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.Token;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMTokenCache;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.util.ConverterUtils;
import raddle.interop.driver.Driver;
import raddle.interop.driver.FakeNode;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;

/** One scheduling experiment: nodes that only heartbeat, and unmanaged AMs of any user. */
final class Arena implements AutoCloseable {
    static final int GB = 1024;

    private static int lastPort;

    private final Cluster cluster;
    private final Driver driver;
    private final List<FakeNode> nodes = new ArrayList<>();
    private final List<Integer> responseIds = new ArrayList<>();
    private final List<ApplicationId> apps = new ArrayList<>();
    private final List<AMRMClient<ContainerRequest>> masters = new ArrayList<>();

    Arena(Cluster cluster) throws IOException {
        this.cluster = cluster;
        driver = new Driver(cluster);
    }

    static String host(int index) {
        return "127.0.0." + (2 + index);
    }

    static ContainerRequest container(String label) {
        return new ContainerRequest(Resource.newInstance(GB, 1), null, null, Priority.newInstance(1), true, label);
    }

    /** Registers nodes on the next hosts. */
    void addNodes(int count, int gb) throws Exception {
        for (int added = 0; added < count; added++) {
            FakeNode node = new FakeNode(cluster, NodeId.newInstance(host(nodes.size()), nextPort()));
            node.register(gb * GB);
            cluster.awaitState(node.id(), NodeState.RUNNING);
            nodes.add(node);
            responseIds.add(0);
        }
    }

    /** One heartbeat from each node: the Java RM places containers only then. */
    void beat() throws Exception {
        for (int index = 0; index < nodes.size(); index++) {
            responseIds.set(index, nodes.get(index).heartbeat(responseIds.get(index)).getResponseId());
        }
    }

    ApplicationClientProtocol as(String user) throws Exception {
        PrivilegedExceptionAction<ApplicationClientProtocol> connect = driver::protocol;
        return UserGroupInformation.createRemoteUser(user).doAs(connect);
    }

    ApplicationId submit(String user, String queue) throws Exception {
        return submit(user, queue, context -> context.setUnmanagedAM(true));
    }

    ApplicationId submit(String user, String queue, Consumer<ApplicationSubmissionContext> changes) throws Exception {
        ApplicationSubmissionContext context = driver.submission();
        context.setQueue(queue);
        changes.accept(context);
        as(user).submitApplication(SubmitApplicationRequest.newInstance(context));
        apps.add(context.getApplicationId());
        return context.getApplicationId();
    }

    ApplicationReport report(String user, ApplicationId app) throws Exception {
        return as(user).getApplicationReport(GetApplicationReportRequest.newInstance(app)).getApplicationReport();
    }

    /** The report once the queue has taken the application or turned it away. */
    ApplicationReport verdict(String user, ApplicationId app) throws Exception {
        return Await.value("the queue's answer", () -> report(user, app),
                report -> report.getYarnApplicationState().compareTo(YarnApplicationState.SUBMITTED) > 0);
    }

    /** The queue and the priority that an unmanaged application gets, or how it is turned away. */
    String landing(String user, String queue, Consumer<ApplicationSubmissionContext> changes) throws Exception {
        ApplicationId app;
        try {
            app = submit(user, queue, changes.andThen(context -> context.setUnmanagedAM(true)));
        } catch (YarnException refusal) {
            return "refused";
        }
        ApplicationReport report = verdict(user, app);
        return report.getYarnApplicationState() == YarnApplicationState.FAILED ? "failed"
                : report.getQueue() + " at " + report.getPriority();
    }

    /** A registered stock AM client for an unmanaged application. */
    AMRMClient<ContainerRequest> master(String user, ApplicationId app) throws Exception {
        Token token = Await.value("a token", () -> report(user, app).getAMRMToken(), found -> found != null);
        UserGroupInformation holder = UserGroupInformation.createRemoteUser(app.toString());
        holder.addToken(ConverterUtils.convertFromYarn(token, ClientRMProxy.getAMRMTokenService(cluster.conf())));
        AMRMClient<ContainerRequest> master = AMRMClient.createAMRMClient();
        master.setNMTokenCache(new NMTokenCache());
        master.init(cluster.conf());
        PrivilegedExceptionAction<Object> register = () -> {
            master.start();
            return master.registerApplicationMaster("am.test", 0, "");
        };
        holder.doAs(register);
        masters.add(master);
        return master;
    }

    @Override
    public void close() throws IOException {
        try {
            masters.forEach(AMRMClient::stop);
            for (ApplicationId app : apps) {
                cluster.client().killApplication(app);
                Await.until("its end", () -> cluster.client().getApplicationReport(app).getFinishTime() > 0);
            }
            for (FakeNode node : nodes) {
                node.unregister();
                cluster.awaitState(node.id(), NodeState.SHUTDOWN);
            }
        } catch (Exception failure) {
            throw new IOException(failure);
        }
    }

    private static synchronized int nextPort() {
        return ++lastPort;
    }
}
