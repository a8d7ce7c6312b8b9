package raddle.interop.driver;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.ClusterCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import raddle.interop.harness.Cluster;

/** Runs the classes behind the stock {@code yarn} command, inside the test JVM. */
public final class Cli {
    /** What a command printed, and its exit status. */
    public record Result(int status, String output) {}

    private Cli() {}

    /** Runs {@code yarn} with the arguments. */
    public static Result yarn(Cluster cluster, Object... words) throws Exception {
        String[] arguments = Stream.of(words).map(Object::toString).toArray(String[]::new);
        String[] rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        return switch (arguments[0]) {
            case "node" -> run(cluster, new NodeCLI(), rest);
            case "queue" -> run(cluster, new QueueCLI(), rest);
            case "cluster" -> run(cluster, new ClusterCLI(), rest);
            default -> run(cluster, new ApplicationCLI(), arguments);
        };
    }

    /** Runs {@code yarn rmadmin} and returns its exit status. */
    public static int rmadmin(Cluster cluster, String... arguments) throws Exception {
        return new RMAdminCLI(cluster.conf()).run(arguments);
    }

    /** Runs {@code yarn rmadmin}, which must succeed, and returns what it printed. */
    public static String rmadminOutput(Cluster cluster, String... arguments) throws Exception {
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        RMAdminCLI cli = new RMAdminCLI(cluster.conf()) {
            {
                out = new PrintStream(output, true, StandardCharsets.UTF_8);
            }
        };
        assertEquals(0, cli.run(arguments));
        return output.toString(StandardCharsets.UTF_8);
    }

    private static Result run(Cluster cluster, YarnCLI cli, String[] arguments) throws Exception {
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        PrintStream stream = new PrintStream(output, true, StandardCharsets.UTF_8);
        cli.setConf(cluster.conf());
        cli.setSysOutPrintStream(stream);
        cli.setSysErrPrintStream(stream);
        try {
            int status = cli.run(arguments);
            return new Result(status, output.toString(StandardCharsets.UTF_8));
        } finally {
            cli.stop();
        }
    }
}
