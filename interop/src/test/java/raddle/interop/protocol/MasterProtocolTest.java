package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceBlacklistRequest;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.AMRMClientUtils;
import org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException;
import org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.harness.Await;
import raddle.interop.harness.Site;

/** The AM protocol's rules, call by call, where AMRMClient would hide them. */
class MasterProtocolTest extends Comparison {
    private static final RegisterApplicationMasterRequest REGISTER =
            RegisterApplicationMasterRequest.newInstance("am.test", 1, "");

    @Test
    void callsBeforeRegistrationAreRefused() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.submit().master(1).protocol();
            assertInstanceOf(ApplicationMasterNotRegisteredException.class,
                    stage.seeRefusal("allocate", () -> rm.allocate(heartbeat(0))));
            stage.seeRefusal("finish", () -> rm.finishApplicationMaster(
                    FinishApplicationMasterRequest.newInstance(FinalApplicationStatus.SUCCEEDED, "", "")));
        });
    }

    @Test
    void secondRegistrationIsRefused() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.submit().registered(1).protocol();
            Exception refusal = stage.seeRefusal("register", () -> rm.registerApplicationMaster(REGISTER));
            // AMRMClientRelayer looks for this text.
            assertTrue(refusal.getMessage().contains(AMRMClientUtils.APP_ALREADY_REGISTERED_MESSAGE));
        });
    }

    @Test
    void repeatedCallGetsTheSameReply() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.unmanaged().protocol();
            AllocateRequest request = heartbeat(0);
            request.setAskList(List.of(ask(Driver.SMALL)));
            AllocateResponse reply = rm.allocate(request);
            while (reply.getAllocatedContainers().isEmpty()) {
                request = heartbeat(reply.getResponseId());
                reply = rm.allocate(request);
            }
            assertEquals(1, reply.getNMTokens().size());
            assertEquals(reply, rm.allocate(request));

            Master later = stage.unmanaged();
            later.run(later.obtain(), "true");
            assertEquals(List.of(), rm.allocate(heartbeat(reply.getResponseId())).getAllocatedContainers());
        });
    }

    @Test
    void wrongResponseIdIsRefused() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.unmanaged().protocol();
            rm.allocate(heartbeat(0));
            rm.allocate(heartbeat(1));
            stage.seeRefusal("too old", () -> rm.allocate(heartbeat(0)));
            Exception refusal = stage.seeRefusal("too new", () -> rm.allocate(heartbeat(7)));
            assertEquals(2, AMRMClientUtils.parseExpectedResponseIdFromException(refusal.getMessage()));
            assertEquals(3, rm.allocate(heartbeat(2)).getResponseId());
        });
    }

    @Test
    void impossibleAsksAreRefused() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.unmanaged().protocol();
            ResourceRequest labelled = ask(Driver.SMALL);
            labelled.setNodeLabelExpression("gpu");
            Map<String, ResourceRequest> asks = Map.of(
                    "too much memory", ask(Resource.newInstance(100_000, 1)),
                    "larger than any node", ask(Resource.newInstance(Site.NODE_MB + 1024, 1)),
                    "too many cores", ask(Resource.newInstance(256, 1000)),
                    "negative memory", ask(Resource.newInstance(-1, 1)),
                    "unknown label", labelled);
            asks.forEach((label, ask) -> {
                AllocateRequest request = heartbeat(0);
                request.setAskList(List.of(ask));
                stage.seeRefusal(label, () -> rm.allocate(request));
            });
            assertEquals(1, rm.allocate(heartbeat(0)).getResponseId());
        });
    }

    @Test
    void blacklistingEverythingIsRefused() throws Exception {
        compare(stage -> {
            ApplicationMasterProtocol rm = stage.unmanaged().protocol();
            AllocateRequest request = heartbeat(0);
            request.setResourceBlacklistRequest(
                    ResourceBlacklistRequest.newInstance(List.of(ResourceRequest.ANY), List.of()));
            stage.seeRefusal("allocate", () -> rm.allocate(request));
        });
    }

    @Test
    void anotherApplicationsContainerCannotBeReleased() throws Exception {
        compare(stage -> {
            Master owner = stage.unmanaged();
            Container container = owner.obtain();
            ApplicationMasterProtocol rm = stage.unmanaged().protocol();
            AllocateRequest request = heartbeat(0);
            request.setReleaseList(List.of(container.getId()));
            stage.seeRefusal("allocate", () -> rm.allocate(request));
            assertEquals(0, owner.run(container, "true").getExitStatus());
        });
    }

    @Test
    void progressIsKeptWithinBounds() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            ApplicationMasterProtocol rm = master.protocol();
            float[] sent = {7, Float.NaN, 0.5f, -1};
            float[] shown = {1, 0, 0.5f, 0};
            for (int call = 0; call < sent.length; call++) {
                AllocateRequest request = heartbeat(call);
                request.setProgress(sent[call]);
                rm.allocate(request);
                Float expected = shown[call];
                Await.value("progress " + expected, () -> master.app().report().getProgress(), expected::equals);
            }
        });
    }

    @Test
    void masterOfAKilledApplicationIsToldToStop() throws Exception {
        compare(stage -> {
            Master master = stage.unmanaged();
            master.heartbeat();
            master.app().kill();
            // For a moment, while it cleans up, the Java RM answers otherwise.
            Await.value("the refusal",
                    () -> assertThrows(Exception.class, () -> master.heartbeatUntil("a refusal", () -> false)),
                    ApplicationAttemptNotFoundException.class::isInstance);
        });
    }

    private static AllocateRequest heartbeat(int responseId) {
        return AllocateRequest.newInstance(responseId, 0, List.of(), List.of(), null);
    }

    private static ResourceRequest ask(Resource size) {
        return ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, size, 1);
    }
}
