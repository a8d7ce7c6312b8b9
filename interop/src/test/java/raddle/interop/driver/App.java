package raddle.interop.driver;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Predicate;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptReport;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;
import raddle.interop.harness.Await;

/** A submitted application, as its client sees it. */
public final class App {
    private static final Set<YarnApplicationState> ENDED =
            EnumSet.of(YarnApplicationState.FINISHED, YarnApplicationState.FAILED, YarnApplicationState.KILLED);

    private final Driver driver;
    private final ApplicationSubmissionContext submission;
    private final List<Master> masters = new ArrayList<>();

    App(Driver driver, ApplicationSubmissionContext submission) {
        this.driver = driver;
        this.submission = submission;
    }

    public ApplicationId id() {
        return submission.getApplicationId();
    }

    public ApplicationSubmissionContext submission() {
        return submission;
    }

    public ApplicationAttemptId attempt(int number) {
        return ApplicationAttemptId.newInstance(id(), number);
    }

    public ApplicationReport report() throws IOException, YarnException {
        return driver.client().getApplicationReport(id());
    }

    public ApplicationAttemptReport attemptReport(int number) throws IOException, YarnException {
        return driver.client().getApplicationAttemptReport(attempt(number));
    }

    /** Waits for the state, and fails at once if the application ends in another. */
    public ApplicationReport await(YarnApplicationState state) throws Exception {
        ApplicationReport report = Await.value(id() + " to be " + state, this::report,
                seen -> seen.getYarnApplicationState() == state || ENDED.contains(seen.getYarnApplicationState()));
        assertEquals(state, report.getYarnApplicationState(), report.getDiagnostics());
        return report;
    }

    public ApplicationAttemptReport awaitAttempt(int number, YarnApplicationAttemptState state) throws Exception {
        return awaitAttempt(number, report -> report.getYarnApplicationAttemptState() == state);
    }

    /** The running AM container of an attempt. */
    public Puppet amProcess(int number) throws Exception {
        return Puppet.await(driver.folder(), awaitAttempt(number, report -> report.getAMContainerId() != null)
                .getAMContainerId());
    }

    /** Takes the place of an attempt's AM, with the token the RM gave that attempt. */
    public Master master(int number) throws Exception {
        awaitAttempt(number, YarnApplicationAttemptState.LAUNCHED);
        Master master = new Master(driver, this, token(number));
        masters.add(master);
        return master;
    }

    public Master registered(int number) throws Exception {
        Master master = master(number);
        master.register();
        await(YarnApplicationState.RUNNING);
        return master;
    }

    public void kill() throws Exception {
        driver.client().killApplication(id());
        // The Java RM answers for an unmanaged application before it has acted.
        Await.value(id() + " to end", () -> report().getYarnApplicationState(), ENDED::contains);
    }

    void close() throws Exception {
        masters.forEach(Master::disconnect);
        try {
            kill();
        } catch (ApplicationNotFoundException refusedAtSubmission) {
            return;
        }
    }

    private ApplicationAttemptReport awaitAttempt(int number, Predicate<ApplicationAttemptReport> wanted)
            throws Exception {
        Callable<Optional<ApplicationAttemptReport>> find = () -> driver.client().getApplicationAttempts(id()).stream()
                .filter(report -> report.getApplicationAttemptId().equals(attempt(number)))
                .findFirst();
        return Await.value(attempt(number).toString(), find, found -> found.filter(wanted).isPresent()).orElseThrow();
    }

    private org.apache.hadoop.security.token.Token<?> token(int number) throws Exception {
        if (submission.getUnmanagedAM()) {
            return driver.client().getAMRMToken(id());
        }
        return amProcess(number).credentials().getAllTokens().stream()
                .filter(token -> token.getKind().equals(AMRMTokenIdentifier.KIND_NAME))
                .findFirst()
                .orElseThrow();
    }
}
