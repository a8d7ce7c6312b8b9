package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationsRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationResponse;
import org.apache.hadoop.yarn.api.protocolrecords.UpdateApplicationTimeoutsRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationResourceUsageReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ApplicationTimeout;
import org.apache.hadoop.yarn.api.records.ApplicationTimeoutType;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.SignalContainerCommand;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.util.Times;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Fields;
import raddle.interop.compare.Stage;
import raddle.interop.driver.App;
import raddle.interop.driver.Master;
import raddle.interop.driver.Puppet;
import raddle.interop.harness.Await;
import raddle.interop.harness.Site;

/** An application's life, as its client sees it. */
class ApplicationTest extends Comparison {
    @Test
    void newApplicationsGetRisingIdsAndTheLargestSize() throws Exception {
        compare(stage -> {
            GetNewApplicationResponse first = stage.client().createApplication().getNewApplicationResponse();
            GetNewApplicationResponse second = stage.client().createApplication().getNewApplicationResponse();
            assertEquals(first.getApplicationId().getId() + 1, second.getApplicationId().getId());
            assertEquals(Site.NODE_MB, first.getMaximumResourceCapability().getMemorySize());
            stage.see("maximum", first.getMaximumResourceCapability());
        });
    }

    @Test
    void managedApplicationSucceeds() throws Exception {
        compare(stage -> {
            App app = stage.submit(context -> {
                context.setApplicationType("SHELL");
                context.setApplicationTags(Set.of("Nightly"));
            });
            Master master = app.master(1);
            stage.seeAll("launched", Fields.of(app.report()));
            master.register();
            master.heartbeat();
            Await.until("progress", () -> app.report().getProgress() > 0);
            stage.seeAll("running", Fields.of(app.await(YarnApplicationState.RUNNING)));
            master.finish(FinalApplicationStatus.SUCCEEDED, "all done");
            app.amProcess(1).exit(0);
            stage.seeAll("attempt", Fields.of(app.awaitAttempt(1, YarnApplicationAttemptState.FINISHED)));
            ApplicationReport finished = app.await(YarnApplicationState.FINISHED);
            stage.seeAll("finished", Fields.of(finished));
            stage.see("diagnostics", finished.getDiagnostics());
            stage.see("launch time", finished.getLaunchTime());
        });
    }

    @Test
    void unmanagedApplicationSucceeds() throws Exception {
        compare(stage -> {
            App app = stage.submit(context -> context.setUnmanagedAM(true));
            Master master = app.master(1);
            stage.seeAll("accepted", Fields.of(app.report()));
            master.register();
            stage.seeAll("attempt", Fields.of(app.awaitAttempt(1, YarnApplicationAttemptState.RUNNING)));
            stage.differs("has a launch time", app.report().getLaunchTime() > 0, false, true);
            master.finish(FinalApplicationStatus.SUCCEEDED, "");
            stage.seeAll("finished", Fields.of(app.await(YarnApplicationState.FINISHED)));
        });
    }

    @Test
    void trackingUrlLeadsThroughTheProxy() throws Exception {
        compare(stage -> {
            App app = stage.submit();
            app.registered(1);
            String web = stage.cluster().conf().get(YarnConfiguration.RM_WEBAPP_ADDRESS);
            assertEquals("http://" + web + "/proxy/" + app.id() + "/",
                    app.report().getTrackingUrl().replace("localhost", "127.0.0.1"));
        });
    }

    @Test
    void masterThatUnregistersAsFailedIsNotRetried() throws Exception {
        compare(stage -> {
            App app = stage.submit();
            app.registered(1).finish(FinalApplicationStatus.FAILED, "bad input");
            app.amProcess(1).exit(1);
            app.awaitAttempt(1, YarnApplicationAttemptState.FINISHED);
            ApplicationReport report = app.await(YarnApplicationState.FINISHED);
            assertEquals(FinalApplicationStatus.FAILED, report.getFinalApplicationStatus());
            stage.see("diagnostics", report.getDiagnostics());
            stage.see("attempts", stage.client().getApplicationAttempts(app.id()).size());
        });
    }

    @Test
    void killEndsTheMasterAndItsContainers() throws Exception {
        compare(stage -> {
            App app = stage.submit();
            Master master = app.registered(1);
            Puppet task = master.start(master.obtain());
            stage.client().killApplication(app.id(), "no longer needed");
            ApplicationReport report = app.await(YarnApplicationState.KILLED);
            assertTrue(report.getDiagnostics().contains("no longer needed"), report.getDiagnostics());
            stage.seeAll("killed", Fields.read(report, "FinalApplicationStatus", "Progress", "FinishTime"));
            stage.see("attempt", app.attemptReport(1).getYarnApplicationAttemptState());
            task.awaitGone();
            app.amProcess(1).awaitGone();
            stage.cluster().awaitIdle();
        });
    }

    @Test
    void killingAFinishedApplicationChangesNothing() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.finish(FinalApplicationStatus.SUCCEEDED, "");
            master.app().await(YarnApplicationState.FINISHED);
            master.app().kill();
            assertEquals(FinalApplicationStatus.SUCCEEDED, master.app().report().getFinalApplicationStatus());
        });
    }

    @Test
    void repeatedSubmissionIsIgnored() throws Exception {
        compare(stage -> {
            App app = stage.submit();
            app.registered(1);
            app.submission().setApplicationName("another name");
            stage.client().submitApplication(app.submission());
            assertEquals("interop", app.report().getName());
            assertEquals(1, stage.client().getApplicationAttempts(app.id()).size());
        });
    }

    @Test
    void omittedFieldsGetDefaults() throws Exception {
        compare(stage -> {
            App app = stage.submit(context -> context.setApplicationName(null));
            stage.seeAll("report", Fields.read(app.report(), "Name", "Queue", "ApplicationType", "Priority"));
        });
    }

    @Test
    void unknownIdsAreRefused() throws Exception {
        compare(stage -> {
            YarnClient client = stage.client();
            ApplicationId unknown = ApplicationId.newInstance(1_700_000_000_000L, 1);
            ApplicationAttemptId itsAttempt = ApplicationAttemptId.newInstance(unknown, 1);
            assertInstanceOf(ApplicationNotFoundException.class,
                    stage.seeRefusal("report", () -> client.getApplicationReport(unknown)));
            stage.seeRefusal("kill", () -> client.killApplication(unknown));
            stage.seeRefusal("attempts", () -> client.getApplicationAttempts(unknown));
            stage.seeRefusal("its attempt", () -> client.getApplicationAttemptReport(itsAttempt));
            stage.seeRefusal("its containers", () -> client.getContainers(itsAttempt));
            stage.seeRefusal("fail attempt", () -> client.failApplicationAttempt(itsAttempt));
            stage.seeRefusal("priority", () -> client.updateApplicationPriority(unknown, Priority.newInstance(1)));

            App app = stage.unmanaged().app();
            ContainerId container = ContainerId.newContainerId(app.attempt(1), 99);
            stage.seeRefusal("attempt", () -> app.attemptReport(9));
            stage.seeRefusal("container", () -> client.getContainerReport(container));
            stage.seeRefusal("signal",
                    () -> client.signalToContainer(container, SignalContainerCommand.OUTPUT_THREAD_DUMP));
        });
    }

    @Test
    void oversizedMasterIsRefused() throws Exception {
        compare(stage -> assertInstanceOf(InvalidResourceRequestException.class, stage.seeRefusal("submit",
                () -> stage.submit(context -> context.setResource(Resource.newInstance(100_000, 1))))));
    }

    @Test
    void submissionWithoutASizeIsRefused() throws Exception {
        compare(stage -> stage.seeRefusal("submit", () -> stage.submit(context -> context.setResource(null))));
    }

    @Test
    void unknownQueueIsRefused() throws Exception {
        compare(stage -> {
            Exception refusal = stage.seeRefusal("submit", () -> stage.submit(context -> context.setQueue("nowhere")));
            assertTrue(refusal.getMessage().contains("nowhere"), refusal.getMessage());
        });
    }

    @Test
    void listsAreFilteredByTheServer() throws Exception {
        compare(stage -> {
            App running = stage.submit(context -> describe(context, "running", "LISTED", "red"));
            running.registered(1);
            stage.submit(context -> describe(context, "killed", "LISTED", "blue")).kill();
            stage.submit(context -> describe(context, "other", "UNLISTED", "red"));
            YarnClient client = stage.client();
            Set<String> listed = Set.of("listed");
            assertEquals(List.of("killed", "running"), names(client.getApplications(listed)));
            stage.see("by state", names(client.getApplications(EnumSet.of(YarnApplicationState.RUNNING))));
            stage.see("by tag", names(client.getApplications(null, null, Set.of("red"))));
            stage.see("by queue", names(client.getApplications(Set.of("root.default"), null, listed, null)));
            stage.see("by other queue", names(client.getApplications(Set.of("nowhere"), null, listed, null)));
            stage.see("by other user", names(client.getApplications(null, Set.of("nobody"), listed, null)));
            GetApplicationsRequest limited = GetApplicationsRequest.newInstance(listed);
            limited.setLimit(1);
            stage.see("limited", client.getApplications(limited).size());
            GetApplicationsRequest early = GetApplicationsRequest.newInstance(listed);
            early.setStartRange(0, running.report().getStartTime());
            stage.see("by start", names(client.getApplications(early)));
        });
    }

    @Test
    void usageCountsEveryContainer() throws Exception {
        compare(stage -> {
            Master master = stage.submit().registered(1);
            master.obtain(master.request().build(), 3);
            Callable<ApplicationResourceUsageReport> usage =
                    () -> master.app().report().getApplicationResourceUsageReport();
            assertEquals(4, usage.call().getNumUsedContainers());
            stage.seeAll("running", Fields.of(usage.call()));
            Await.until("memory-seconds", () -> usage.call().getMemorySeconds() > 0);
            master.app().kill();
            stage.cluster().awaitIdle();
            assertTrue(usage.call().getMemorySeconds() > 0);
        });
    }

    @Test
    void priorityIsCappedAndCanBeUpdated() throws Exception {
        compare(stage -> {
            App app = stage.submit(context -> context.setPriority(Priority.newInstance(99)));
            Master master = app.registered(1);
            assertEquals(MAX_PRIORITY, app.report().getPriority().getPriority());
            stage.see("lowered", stage.client().updateApplicationPriority(app.id(), Priority.newInstance(3)));
            assertEquals(3, app.report().getPriority().getPriority());
            stage.see("told to the AM", master.heartbeat().getApplicationPriority());
            stage.see("raised", stage.client().updateApplicationPriority(app.id(), Priority.newInstance(50)));
            app.kill();
            stage.see("after the end", stage.client().updateApplicationPriority(app.id(), Priority.newInstance(1)));
        });
    }

    @Test
    void raisedPriorityIsServedFirst() throws Exception {
        compare(stage -> {
            Resource wholeNode = Resource.newInstance(Site.NODE_MB, 1);
            Master holder = stage.unmanaged();
            List<Container> held = holder.obtain(holder.request().capability(wholeNode).build(), 2);
            Master earlier = stage.unmanaged();
            Master later = stage.unmanaged();
            for (Master waiting : List.of(earlier, later)) {
                waiting.rm().addContainerRequest(waiting.request().capability(wholeNode).build());
                waiting.heartbeat();
            }
            stage.client().updateApplicationPriority(later.app().id(), Priority.newInstance(5));
            holder.rm().releaseAssignedContainer(held.get(0).getId());
            holder.heartbeat();
            later.heartbeatUntil("the freed node", () -> !later.granted().isEmpty());
            assertEquals(List.of(), earlier.heartbeat().getAllocatedContainers());
        });
    }

    @Test
    void lifetimeKillsTheApplication() throws Exception {
        compare(stage -> {
            long before = System.currentTimeMillis();
            App app = stage.submitUnchecked(
                    context -> context.setApplicationTimeouts(Map.of(ApplicationTimeoutType.LIFETIME, 1L)));
            ApplicationReport report = app.await(YarnApplicationState.KILLED);
            assertTrue(report.getFinishTime() - before >= 1000);
            assertTrue(report.getDiagnostics().contains("lifetime"), report.getDiagnostics());
            stage.see("remaining", lifetime(app).getRemainingTime());
        });
    }

    @Test
    void lifetimeCanBeUpdated() throws Exception {
        compare(stage -> {
            App app = stage.unmanaged().app();
            stage.seeAll("unlimited", Fields.read(lifetime(app), "ExpiryTime", "RemainingTime"));
            stage.seeRefusal("in the past", () -> expireIn(stage, app, -60));
            expireIn(stage, app, 3600);
            assertEquals(3600, lifetime(app).getRemainingTime(), 300);
            expireIn(stage, app, 3);
            app.await(YarnApplicationState.KILLED);
        });
    }

    @Test
    void masterShareHoldsASecondMasterBack() throws Exception {
        compare(stage -> {
            Resource large = Resource.newInstance(3072, 1);
            App first = stage.submit(context -> context.setResource(large));
            Master master = first.registered(1);
            App second = stage.submit(context -> context.setResource(large));
            second.awaitAttempt(1, YarnApplicationAttemptState.SCHEDULED);
            master.run(master.obtain(), "true");
            stage.seeAll("waiting", Fields.of(second.report()));
            stage.seeAll("its attempt", Fields.of(second.attemptReport(1)));
            assertFalse(second.report().getDiagnostics().isBlank());
            first.kill();
            second.amProcess(1);
        });
    }

    private static void describe(ApplicationSubmissionContext context, String name, String type, String tag) {
        context.setUnmanagedAM(true);
        context.setApplicationName(name);
        context.setApplicationType(type);
        context.setApplicationTags(Set.of(tag));
    }

    private static List<String> names(List<ApplicationReport> reports) {
        return reports.stream().map(ApplicationReport::getName).sorted().toList();
    }

    private static ApplicationTimeout lifetime(App app) throws IOException, YarnException {
        return app.report().getApplicationTimeouts().get(ApplicationTimeoutType.LIFETIME);
    }

    private static void expireIn(Stage stage, App app, long seconds) throws IOException, YarnException {
        String time = Times.formatISO8601(System.currentTimeMillis() + seconds * 1000);
        stage.client().updateApplicationTimeouts(
                UpdateApplicationTimeoutsRequest.newInstance(app.id(), Map.of(ApplicationTimeoutType.LIFETIME, time)));
    }
}
