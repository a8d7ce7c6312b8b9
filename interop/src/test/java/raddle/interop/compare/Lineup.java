package raddle.interop.compare;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.function.Predicate;
import java.util.stream.Stream;
import raddle.interop.harness.Await;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;

/** Clusters that differ only in their RM and node software. Each scenario runs on all, and they must agree. */
public final class Lineup implements Closeable {
    /** Drives one cluster and notes what it sees. */
    public interface Scenario {
        void play(Stage stage) throws Exception;
    }

    /** Starts the cluster of one pairing, without waiting for it. */
    public interface Launcher {
        Cluster launch(Pairing pairing) throws Exception;
    }

    private final Map<Pairing, Cluster> clusters = new LinkedHashMap<>();

    /** Starts the reference cluster and one for each of the {@code others}. */
    public Lineup(Launcher launcher, Pairing... others) throws Exception {
        clusters.put(Pairing.REFERENCE, launcher.launch(Pairing.REFERENCE));
        for (Pairing pairing : others) {
            if (pairing.isAvailable()) {
                clusters.put(pairing, launcher.launch(pairing));
            }
        }
        try {
            for (Cluster cluster : clusters.values()) {
                cluster.awaitReady();
            }
        } catch (Exception | AssertionError failure) {
            close();
            throw failure;
        }
    }

    public void compare(Scenario scenario) throws Exception {
        compare(pairing -> true, scenario);
    }

    public void compareOnStockNodes(Scenario scenario) throws Exception {
        compare(pairing -> pairing.nodes() == NodeKind.STOCK, scenario);
    }

    @Override
    public void close() throws IOException {
        for (Cluster cluster : clusters.values()) {
            cluster.close();
        }
    }

    private void compare(Predicate<Pairing> chosen, Scenario scenario) throws Exception {
        List<Pairing> pairings = clusters.keySet().stream().filter(chosen).toList();
        List<Callable<Map<String, String>>> plays = new ArrayList<>();
        pairings.forEach(pairing -> plays.add(() -> play(pairing, scenario)));
        List<Map<String, String>> seen = Await.all(plays);
        List<String> differences = new ArrayList<>();
        for (int other = 1; other < seen.size(); other++) {
            differences.addAll(differences(seen.get(0), seen.get(other), pairings.get(other)));
        }
        assertTrue(differences.isEmpty(), () -> "Unlike stock Hadoop:\n" + String.join("\n", differences) + "\n");
    }

    private Map<String, String> play(Pairing pairing, Scenario scenario) throws Exception {
        Stage stage = new Stage(clusters.get(pairing));
        try {
            scenario.play(stage);
            return stage.observations();
        } catch (Exception | AssertionError failure) {
            throw new AssertionError("On " + pairing.name() + ": " + failure, failure);
        } finally {
            stage.killAll();
        }
    }

    private static List<String> differences(Map<String, String> expected, Map<String, String> seen, Pairing pairing) {
        return Stream.concat(expected.keySet().stream(), seen.keySet().stream())
                .distinct()
                .filter(label -> !Objects.equals(expected.get(label), seen.get(label)))
                .map(label -> "  %s: stock shows <%s>, %s shows <%s>"
                        .formatted(label, expected.get(label), pairing.name(), seen.get(label)))
                .toList();
    }
}
