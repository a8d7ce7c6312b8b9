package raddle.interop.recovery;

import static org.apache.hadoop.ha.HAServiceProtocol.HAServiceState.ACTIVE;
import static org.apache.hadoop.ha.HAServiceProtocol.HAServiceState.STANDBY;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedAction;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.ipc.StandbyException;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshQueuesRequest;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooKeeper;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import org.junit.jupiter.api.function.Executable;
import raddle.interop.driver.App;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Web;
import raddle.interop.harness.Child;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Manager;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.ZooKeeperServer;

/** Two raddle RMs on ZooKeeper, under one Spark job that spans every case. */
@DisabledIfEnvironmentVariable(named = "INTEROP_SUBJECT", matches = "java")
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class FailoverTest {
    private static final String STORE = "/rmstore/raddle/failover";

    private static ZooKeeperServer zookeeper;
    private static Cluster cluster;
    private static Roles roles;
    private static Workload work;
    private Manager active;
    private Manager standby;

    @BeforeAll
    static void startWork() throws Exception {
        zookeeper = new ZooKeeperServer();
        cluster = Cluster.prepare("failover", Workload.site().with(zookeeper.site()), RmKind.RADDLE, RmKind.RADDLE);
        roles = new Roles(cluster);
        for (Manager rm : cluster.managers()) {
            rm.start();
        }
        work = new Workload(cluster);
    }

    @AfterAll
    static void stopCluster() throws Exception {
        cluster.close();
        zookeeper.close();
    }

    @BeforeEach
    void findRoles() throws Exception {
        active = roles.awaitActive(cluster.managers());
        standby = cluster.managers().get(1 - cluster.managers().indexOf(active));
        roles.await(standby, STANDBY);
    }

    @Test
    @Order(1)
    void rmadminShowsRolesAndTheStandbyTurnsCallersAway() throws Exception {
        assertEquals("active", Cli.rmadminOutput(cluster, "-getServiceState", active.id()).strip());
        assertEquals("standby", Cli.rmadminOutput(cluster, "-getServiceState", standby.id()).strip());
        assertEquals(List.of("active", "standby"), Cli.rmadminOutput(cluster, "-getAllServiceState").lines()
                .map(line -> line.split(" +")[1]).sorted().toList());
        assertEquals(0, Cli.rmadmin(cluster, "-checkHealth", active.id()));
        assertEquals(0, Cli.rmadmin(cluster, "-checkHealth", standby.id()));
        assertEquals(0, Cli.rmadmin(cluster, "-refreshQueues"));

        Web.Reply redirect = new Web(cluster, "." + standby.id()).get("apps?limit=1");
        assertEquals(307, redirect.status());
        assertEquals(new Web(cluster, "." + active.id()).address() + "/ws/v1/cluster/apps?limit=1",
                redirect.location());
        assertThrows(ConnectException.class, () -> clientOf(standby).getNewApplication(newApplication()));
        var admin = proxy(ResourceManagerAdministrationProtocol.class, YarnConfiguration.RM_ADMIN_ADDRESS, standby);
        assertThrows(StandbyException.class, () -> admin.refreshQueues(RefreshQueuesRequest.newInstance()));
        assertRefused("--forcemanual",
                () -> roles.protocol(active).transitionToStandby(by(RequestSource.REQUEST_BY_USER)));
        assertRefused(active.id() + " holds the lock",
                () -> roles.protocol(standby).transitionToActive(by(RequestSource.REQUEST_BY_USER_FORCED)));
        assertThrows(KeeperException.NoAuthException.class,
                () -> zookeeper.visitAnonymously(client -> client.getChildren(STORE, false)));
    }

    @Test
    @Order(2)
    void submissionTooLargeForAZnodeIsRefusedUpFront() throws Exception {
        ApplicationSubmissionContext large = padded(1_100_000);
        YarnException refusal = assertThrows(YarnException.class, () -> cluster.client().submitApplication(large));
        assertTrue(refusal.getMessage().contains("bytes"), refusal.getMessage());
        assertUnknown(large);
        // One that only just fits is kept through the failovers that follow.
        ApplicationSubmissionContext fitting = padded(1_030_000);
        work.driver().submit(context -> {
            context.setUnmanagedAM(true);
            context.setAMContainerSpec(fitting.getAMContainerSpec());
        });
        assertEquals(ACTIVE, roles.of(active));
    }

    @Test
    @Order(3)
    void standbyTakesOverAfterKill() throws Exception {
        App latest = work.driver().submitUnchecked(context -> context.setUnmanagedAM(true));
        raddle("host", "drain", Cluster.HOST_B, "--reason=new disk");
        active.kill();
        // Starts while no RM is active.
        Child apps = cluster.raddle("apps");
        work.endSome();
        roles.await(standby, ACTIVE);
        apps.awaitSuccess();
        assertTrue(apps.output().contains(latest.id().toString()), apps.output());
        String host = raddle("why", Cluster.HOST_B);
        assertTrue(host.contains("is draining") && host.contains("new disk"), host);
        raddle("host", "resume", Cluster.HOST_B);
        latest.kill();
        work.checkNothingWasLost();
        roles.await(active.start(), STANDBY);
    }

    @Test
    @Order(4)
    void activeThatWasFrozenPastItsSessionAnswersAndWritesNothing() throws Exception {
        Master master = work.driver().unmanaged();
        ApplicationMasterProtocol asMaster = masterOf(active, master.token());
        int responseId = asMaster.allocate(AllocateRequest.newBuilder().responseId(0).build()).getResponseId();
        ApplicationClientProtocol asClient = clientOf(active);
        asClient.getNewApplication(newApplication());
        ApplicationSubmissionContext late = work.driver().submission();
        ResourceRequest ask = ResourceRequest.newInstance(Priority.newInstance(1), "*", Driver.SMALL, 1);

        active.process().signal("STOP");
        // These wait in connections that are already open, so they are the first thing it finds on waking.
        List<FutureTask<Object>> calls = Stream.<Callable<Object>>of(
                () -> asMaster.allocate(AllocateRequest.newInstance(responseId, 0, List.of(ask), List.of(), null)),
                () -> asClient.submitApplication(SubmitApplicationRequest.newInstance(late)),
                () -> asClient.getNewApplication(newApplication())).map(FailoverTest::inBackground).toList();
        FutureTask<Object> role = inBackground(() -> roles.of(active));
        String oldWriter = writer();
        work.endSome();
        roles.await(standby, ACTIVE);
        assertTrue(calls.stream().noneMatch(FutureTask::isDone));
        active.process().signal("CONT");

        for (FutureTask<Object> call : calls) {
            assertInstanceOf(IOException.class, assertThrows(ExecutionException.class, call::get).getCause());
        }
        assertEquals(STANDBY, role.get());
        assertUnknown(late);
        assertFalse(writer().equals(oldWriter), oldWriter);
        assertEquals(List.of(), cluster.client().getContainers(master.app().attempt(1)));
        master.app().kill();
        work.checkNothingWasLost();
    }

    @Test
    @Order(5)
    void submissionWaitsOutAQuickRestartOfZooKeeper() throws Exception {
        zookeeper.close();
        FutureTask<Object> submitted = inBackground(() -> work.driver().submit(it -> it.setUnmanagedAM(true)));
        zookeeper.start();
        App app = (App) submitted.get();

        Manager now = roles.awaitActive(cluster.managers());
        roles.protocol(now).transitionToStandby(by(RequestSource.REQUEST_BY_USER_FORCED));
        assertEquals(STANDBY, roles.of(now));
        app.await(YarnApplicationState.ACCEPTED);
        app.kill();
    }

    @Test
    @Order(6)
    void bothStandByWhileZooKeeperIsDown() throws Exception {
        zookeeper.close();
        work.endSome();
        assertTrue(roles.awaitTrouble(active).contains("ZooKeeper at " + zookeeper.address()));
        assertEquals(List.of(STANDBY, STANDBY), List.of(roles.of(active), roles.of(standby)));
        zookeeper.start();
        roles.awaitActive(cluster.managers());
        work.checkNothingWasLost();
    }

    @Test
    @Order(7)
    void orderlyStopHandsOverAndSparkFinishesOnItsFirstAttempt() throws Exception {
        int ended = endedInUsage();
        assertTrue(ended > 0);
        active.process().terminate();
        assertFalse(zookeeper.visit(this::lockHolder).endsWith(active.id()), "The lock waits for the session to end");
        assertEquals(ended, endedInUsage());
        work.finish();
    }

    private static String raddle(String name, Object... words) throws Exception {
        Child command = cluster.raddle(name, words);
        command.awaitSuccess();
        return command.output();
    }

    private static int endedInUsage() throws Exception {
        return raddle("usage", "--by=queue", "--csv").lines().filter(line -> line.startsWith("root."))
                .mapToInt(line -> Integer.parseInt(line.split(",")[4])).sum();
    }

    private String lockHolder(ZooKeeper client) throws Exception {
        try {
            return text(client.getData("/yarn-leader-election/failover/ActiveStandbyElectorLock", false, null));
        } catch (KeeperException.NoNodeException free) {
            return "";
        }
    }

    /** The session that last wrote to the store. */
    private static String writer() throws Exception {
        return text(zookeeper.visit(client -> client.getData(STORE, false, null))).split("by session")[1];
    }

    private static String text(byte[] data) {
        return new String(data, StandardCharsets.UTF_8);
    }

    private static ApplicationSubmissionContext padded(int bytes) throws Exception {
        ApplicationSubmissionContext context = work.driver().submission();
        context.getAMContainerSpec().setServiceData(Map.of("padding", ByteBuffer.allocate(bytes)));
        return context;
    }

    private static void assertUnknown(ApplicationSubmissionContext submission) {
        assertThrows(ApplicationNotFoundException.class,
                () -> cluster.client().getApplicationReport(submission.getApplicationId()));
    }

    private static void assertRefused(String reason, Executable call) {
        String message = assertThrows(IOException.class, call).getMessage();
        assertTrue(message.contains(reason), message);
    }

    private static StateChangeRequestInfo by(RequestSource source) {
        return new StateChangeRequestInfo(source);
    }

    private static GetNewApplicationRequest newApplication() {
        return GetNewApplicationRequest.newInstance();
    }

    private static ApplicationClientProtocol clientOf(Manager rm) {
        return proxy(ApplicationClientProtocol.class, YarnConfiguration.RM_ADDRESS, rm);
    }

    private static ApplicationMasterProtocol masterOf(Manager rm, Token<?> token) {
        Token<?> copy = token.copyToken();
        SecurityUtil.setTokenService(copy, address(YarnConfiguration.RM_SCHEDULER_ADDRESS, rm));
        UserGroupInformation holder = UserGroupInformation.createRemoteUser("master");
        holder.addToken(copy);
        return holder.doAs((PrivilegedAction<ApplicationMasterProtocol>) () ->
                proxy(ApplicationMasterProtocol.class, YarnConfiguration.RM_SCHEDULER_ADDRESS, rm));
    }

    /** A stock client of one RM, which neither retries nor fails over. */
    private static <T> T proxy(Class<T> protocol, String addressKey, Manager rm) {
        Configuration conf = cluster.conf();
        return protocol.cast(YarnRPC.create(conf).getProxy(protocol, address(addressKey, rm), conf));
    }

    private static InetSocketAddress address(String key, Manager rm) {
        return NetUtils.createSocketAddr(cluster.conf().get(key + "." + rm.id()));
    }

    private static FutureTask<Object> inBackground(Callable<Object> call) {
        FutureTask<Object> task = new FutureTask<>(call);
        new Thread(task).start();
        return task;
    }
}
