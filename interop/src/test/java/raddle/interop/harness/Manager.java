package raddle.interop.harness;

import static org.junit.jupiter.api.Assertions.assertFalse;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** One RM. It keeps its ports and its log when it is started again. */
public final class Manager implements AutoCloseable {
    private final RmKind kind;
    private final String id;
    private final Path log;
    private final Path conf;
    private Child process;

    /** {@code id} is null without high availability. */
    Manager(RmKind kind, String id, Path log, Path conf) {
        this.kind = kind;
        this.id = id;
        this.log = log;
        this.conf = conf;
    }

    /** The RM inside {@code raddle up}. */
    Manager(Child up, Path log) {
        this(RmKind.RADDLE, null, log, null);
        process = up;
    }

    public String id() {
        return id;
    }

    public Child process() {
        return process;
    }

    /** Starts the process, without waiting for it. Both kinds of RM take {@code -D key=value}. */
    public Manager start(String... options) throws IOException {
        List<String> arguments = new ArrayList<>(List.of(options));
        if (id != null) {
            arguments.addAll(List.of("-D", YarnConfiguration.RM_HA_ID + "=" + id));
        }
        if (kind == RmKind.JAVA) {
            process = Child.hadoop(log, conf, "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
                    arguments.toArray(String[]::new));
        } else {
            arguments.addAll(0, List.of("serve", "--conf", conf.toString()));
            process = Child.raddle(log, arguments);
        }
        return this;
    }

    /** Sends SIGKILL. */
    public void kill() {
        process.close();
    }

    @Override
    public void close() throws IOException {
        if (Files.exists(log)) {
            kill();
            assertFalse(process.output().contains("panicked at"), "The RM panicked: see " + log);
        }
    }

    @Override
    public String toString() {
        return log.toString();
    }
}
