package raddle.interop.protocol;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.AuthorizationException;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetClusterMetricsRequest;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshUserToGroupsMappingsRequest;
import org.junit.jupiter.api.Test;
import raddle.interop.compare.Stage;
import raddle.interop.driver.App;
import raddle.interop.driver.Cli;
import raddle.interop.driver.Web;
import raddle.interop.harness.Await;
import raddle.interop.harness.Site;

/** Users who act for others, over RPC and REST. */
class ProxyUserTest extends Comparison {
    private static final String ALLOWED = "allowed";
    /** Each proxy user's hosts. The tests connect from 127.0.0.1. */
    private static final Map<String, String> HOSTS = Map.of("hue", "*", "address", "192.0.2.1,127.0.0.1",
            "range", "127.0.0.9/28", "name", "unknown.test,localhost", "far", "192.0.2.0/24,unknown.test",
            "starred", "*,192.0.2.1");
    private static final List<String> NEAR = List.of("hue", "address", "range", "name");
    private static final List<String> FAR = List.of("far", "starred", "hostless", "stranger");

    /** For the shared clusters. The user who runs an RM stays its admin. */
    static Site rules() {
        Site site = new Site().set("yarn.admin.acl", "~hue").set("hadoop.proxyuser.hostless.users", "ada");
        for (Map.Entry<String, String> proxy : HOSTS.entrySet()) {
            site = site.set("hadoop.proxyuser." + proxy.getKey() + ".hosts", proxy.getValue())
                    .set("hadoop.proxyuser." + proxy.getKey() + ".users", "ada");
        }
        return site;
    }

    /** With a null proxy, the user calls for themselves. */
    private static <T> T connect(Stage stage, String proxy, String user, Class<T> protocol) throws Exception {
        UserGroupInformation caller = proxy == null ? UserGroupInformation.createRemoteUser(user)
                : UserGroupInformation.createProxyUser(user, UserGroupInformation.createRemoteUser(proxy));
        PrivilegedExceptionAction<T> connect = () -> ClientRMProxy.createRMProxy(stage.cluster().conf(), protocol);
        return caller.doAs(connect);
    }

    private static String outcome(Callable<?> call) throws Exception {
        try {
            call.call();
            return ALLOWED;
        } catch (IOException | YarnException refusal) {
            return Stage.classOf(refusal);
        }
    }

    private static void assertActs(Stage stage, String proxy, String user, boolean allowed) throws Exception {
        ApplicationClientProtocol client = connect(stage, proxy, user, ApplicationClientProtocol.class);
        assertEquals(allowed ? ALLOWED : AuthorizationException.class.getName(),
                outcome(() -> client.getClusterMetrics(GetClusterMetricsRequest.newInstance())), proxy);
        Web.Reply reply = new Web(stage.cluster()).get("userinfo?user.name=" + proxy + "&doAs=" + user);
        assertEquals(allowed ? 200 : 403, reply.status(), proxy);
        stage.see(proxy + " for " + user, allowed ? reply.json().get("requestedUser").asText() : reply.verdict()
                + reply.json().at("/RemoteException/message").asText().replaceFirst(";.*| from IP.*", ""));
    }

    @Test
    void theSameUsersMayActForOthersFromTheSameHosts() throws Exception {
        compareOnStockNodes(stage -> {
            for (String proxy : NEAR) {
                assertActs(stage, proxy, "ada", true);
            }
            for (String proxy : FAR) {
                assertActs(stage, proxy, "ada", false);
            }
            assertActs(stage, "hue", "eve", false);
            assertActs(stage, "hue", "hue", false);
            for (String query : List.of("doAs=ada", "user.name=hue&DOAS=ada")) {
                stage.see(query, new Web(stage.cluster()).json("userinfo?" + query).get("requestedUser"));
            }
        });
    }

    @Test
    void aKillOverRestIsInTheNameOfWhomItIsFor() throws Exception {
        compareOnStockNodes(stage -> {
            App app = stage.unmanaged().app();
            String path = "apps/" + app.id() + "/state?user.name=hue&doAs=ada";
            Web web = new Web(stage.cluster());
            Await.until("the kill", () -> web.send("PUT", path, "{'state':'KILLED'}").status() == 200);
            assertTrue(app.report().getDiagnostics().contains("killed by user ada"), app.report().getDiagnostics());
        });
    }

    @Test
    void aTildeInAnAclAdmitsWhomeverThatUserActsFor() throws Exception {
        compareOnStockNodes(stage -> {
            assertEquals(ALLOWED, refreshGroups(stage, "hue", "ada"));
            assertEquals(YarnException.class.getName(), refreshGroups(stage, "range", "ada"));
            assertEquals(YarnException.class.getName(), refreshGroups(stage, null, "hue"));
            assertEquals(0, Cli.rmadmin(stage.cluster(), "-refreshUserToGroupsMappings"));

            Path log = stage.cluster().folder().resolve("rm.log");
            stage.see("audit", Await.value("the audit lines", () -> Files.readAllLines(log).stream()
                    .filter(line -> line.contains("\tOPERATION=refreshUserToGroupsMappings"))
                    .map(line -> line.replaceFirst(".*RMAuditLogger: ", "")).toList(), lines -> lines.size() == 4));
        });
    }

    private static String refreshGroups(Stage stage, String proxy, String user) throws Exception {
        return outcome(() -> connect(stage, proxy, user, ResourceManagerAdministrationProtocol.class)
                .refreshUserToGroupsMappings(RefreshUserToGroupsMappingsRequest.newInstance()));
    }
}
