package raddle.interop.recovery;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ha.HAServiceProtocol;
import org.apache.hadoop.ha.HAServiceProtocol.HAServiceState;
import org.apache.hadoop.yarn.client.RMHAServiceTarget;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.Manager;

/** Asks RMs for their roles, as {@code yarn rmadmin} does. */
record Roles(Cluster cluster) {
    HAServiceProtocol protocol(Manager rm) throws IOException {
        Configuration conf = cluster.conf();
        conf.set(YarnConfiguration.RM_HA_ID, rm.id());
        return new RMHAServiceTarget(new YarnConfiguration(conf)).getProxy(conf, 60_000);
    }

    /** Null if it does not answer. */
    HAServiceState of(Manager rm) {
        try {
            return protocol(rm).getServiceStatus().getState();
        } catch (IOException down) {
            return null;
        }
    }

    void await(Manager rm, HAServiceState state) throws Exception {
        rm.process().await(rm.id() + " is " + state, () -> of(rm) == state);
    }

    /** Waits until one of the RMs is active, and fails if two ever are. */
    Manager awaitActive(List<Manager> rms) throws Exception {
        List<Manager> active = Await.value("an active RM", () -> active(rms), found -> !found.isEmpty());
        // Asked again, since a failover between two questions makes both answer yes.
        assertTrue(active.size() == 1 || active(rms).size() < 2, "Both are active: " + active);
        return active.get(active.size() - 1);
    }

    /** Waits until {@code rm} has given up on ZooKeeper, or on its files, and returns why. */
    String awaitTrouble(Manager rm) throws Exception {
        return Await.value(rm + " to be unhealthy", () -> {
            try {
                protocol(rm).monitorHealth();
                return "";
            } catch (IOException unhealthy) {
                return unhealthy.toString();
            }
        }, trouble -> trouble.contains("HealthCheckFailedException"));
    }

    private List<Manager> active(List<Manager> rms) {
        return rms.stream().filter(rm -> of(rm) == HAServiceState.ACTIVE).toList();
    }
}
