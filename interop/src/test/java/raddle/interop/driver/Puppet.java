package raddle.interop.driver;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.api.records.ContainerId;
import raddle.interop.harness.Await;

/** A container running puppet.sh, which shows what it was given and does as it is told. */
public final class Puppet {
    private final ContainerId id;
    private final Path home;

    private Puppet(ContainerId id, Path home) {
        this.id = id;
        this.home = home;
    }

    static Puppet await(Path folder, ContainerId id) throws Exception {
        Path home = folder.resolve(id.toString());
        Await.until(id + " to start", () -> Files.exists(home.resolve("ready")));
        return new Puppet(id, home);
    }

    public ContainerId id() {
        return id;
    }

    public String host() throws IOException {
        return environment().get("NM_HOST");
    }

    public Map<String, String> environment() throws IOException {
        return Stream.of(Files.readString(home.resolve("environment")).split("\0"))
                .map(entry -> entry.split("=", 2))
                .collect(Collectors.toMap(entry -> entry[0], entry -> entry[1]));
    }

    public Credentials credentials() throws IOException {
        return Credentials.readTokenStorageFile(home.resolve("credentials").toFile(), new Configuration(false));
    }

    /** Has the container run one line of bash. */
    public void order(String line) throws IOException {
        // Opened for reading too, so that it cannot block if the container has gone.
        try (RandomAccessFile orders = new RandomAccessFile(home.resolve("orders").toFile(), "rw")) {
            orders.write((line + "\n").getBytes(StandardCharsets.UTF_8));
        }
    }

    /** Has the container run one line of bash, and returns what that printed. */
    public String ask(String line) throws Exception {
        Path answer = home.resolve(UUID.randomUUID().toString());
        order("{ %s; } >%2$s.part 2>&1; mv %2$s.part %2$s".formatted(line, answer));
        Await.until(id + " to answer", () -> Files.exists(answer));
        return Files.readString(answer).strip();
    }

    public void exit(int status) throws IOException {
        order("exit " + status);
    }

    public void awaitGone() throws Exception {
        // An ended process that nobody has reaped has no working folder.
        Path folder = Path.of("/proc", Files.readString(home.resolve("pid")).strip(), "cwd");
        Await.until(id + " to end", () -> !Files.exists(folder));
    }
}
