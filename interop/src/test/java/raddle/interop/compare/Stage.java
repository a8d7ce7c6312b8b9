package raddle.interop.compare;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.ipc.RemoteException;
import org.junit.jupiter.api.function.Executable;
import raddle.interop.driver.Driver;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.RmKind;

/** One scenario's run on one cluster: a {@link Driver} that keeps what was observed, for comparison. */
public final class Stage extends Driver {
    private final Map<String, String> observations = new LinkedHashMap<>();
    private int steps;

    Stage(Cluster cluster) throws IOException {
        super(cluster);
    }

    /** Notes a value that must be the same on every cluster, ids, times and addresses aside. */
    public void see(String label, Object value) {
        assertNull(observations.put(label, normalise(String.valueOf(value))), label + " was noted twice");
    }

    /** Notes each of the fields. */
    public void seeAll(String label, Map<String, ?> fields) {
        fields.forEach((field, value) -> see(label + " / " + field, value));
    }

    /** Notes the class of the exception that the call must throw, and returns it. */
    public Exception seeRefusal(String label, Executable call) {
        Exception refusal = assertThrows(Exception.class, call, label);
        see(label, classOf(refusal));
        return refusal;
    }

    /** Asserts an intended difference. Each is listed in docs/compatibility.md. */
    public void differs(String label, Object value, Object onJava, Object onRaddle) {
        assertEquals(isRaddle() ? onRaddle : onJava, value, label);
    }

    /** A prefix that keeps the labels of repeated steps apart. */
    public String nextStep() {
        return ++steps + ". ";
    }

    public boolean isRaddle() {
        return cluster().kind() == RmKind.RADDLE;
    }

    /** The class the server named, also where the client library has only wrapped it. */
    public static String classOf(Exception refusal) {
        Throwable named = ExceptionUtils.getThrowableList(refusal).stream()
                .filter(RemoteException.class::isInstance)
                .findFirst()
                .orElse(refusal);
        return named instanceof RemoteException remote ? remote.getClassName() : named.getClass().getName();
    }

    Map<String, String> observations() {
        return observations;
    }

    /** Replaces ids, times and addresses by placeholders. */
    public static String normalise(String text) {
        return text
                .replaceAll("(application|appattempt|container)_\\d{13}_\\d{4,}", "$1_N")
                .replaceAll("(container_N_\\d\\d)_(?!000001)\\d{6}", "$1_N")
                .replaceAll("\\b\\d{13}\\b", "TIME")
                .replaceAll("127\\.0\\.0\\.\\d+", "HOST")
                .replaceAll("HOST:\\d+", "HOST:PORT");
    }
}
