package raddle.interop.limits;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.ipc.RpcServerException;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.yarn.api.records.YarnClusterMetrics;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Driver;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

/** What a stock client makes of raddle's limits: it gives up on a lasting one, and waits out a passing one. */
class RefusalTest {
    private static Cluster start(String name, Site site) throws Exception {
        assumeTrue(Setup.SUBJECT == RmKind.RADDLE);
        return Cluster.start(name, RmKind.RADDLE, NodeKind.STOCK, site);
    }

    @Test
    void whatIsTooLargeFailsWithItsCause() throws Exception {
        // A client that retried would sleep for longer than the test may run.
        Site site = Site.standard().set("ipc.maximum.data.length", 1 << 20)
                .set(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, 7_200_000)
                .set(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 3_600_000);
        try (Cluster cluster = start("too-large", site)) {
            Driver driver = new Driver(cluster);
            Exception frame = assertThrows(RpcServerException.class,
                    () -> driver.submit(context -> context.setAMContainerSpec(Driver.shell("x".repeat(4 << 20)))));
            assertTrue(frame.getMessage().contains("raise ipc.maximum.data.length"), frame::toString);
            Exception name = assertThrows(YarnException.class,
                    () -> driver.submit(context -> context.setApplicationName("n".repeat(20_000))));
            assertTrue(name.getMessage().contains("name is 20000 bytes long"), name::toString);
            assertEquals(List.of(), cluster.client().getApplications());
        }
    }

    @Test
    void aFullPortIsTriedAgain() throws Exception {
        try (Cluster cluster = start("full-port", Site.standard().set("ipc.server.max.connections", 20))) {
            InetSocketAddress port = NetUtils.createSocketAddr(cluster.conf().get(YarnConfiguration.RM_ADDRESS));
            List<Socket> held = new ArrayList<>();
            for (int i = 0; i < 20; i++) {
                held.add(new Socket(port.getAddress(), port.getPort()));
            }
            FutureTask<YarnClusterMetrics> call = new FutureTask<>(cluster.client()::getYarnClusterMetrics);
            new Thread(call).start();
            Await.until("the client is turned away",
                    () -> Files.readString(cluster.folder().resolve("rm.log")).contains("has 20 connections"));
            for (Socket socket : held) {
                socket.close();
            }
            assertEquals(0, call.get().getNumNodeManagers());
        }
    }
}
