package raddle.interop.compare;

import raddle.interop.harness.NodeKind;
import raddle.interop.harness.RmKind;
import raddle.interop.harness.Setup;

/** An RM and the kind of nodes under it. */
public record Pairing(String name, RmKind rm, NodeKind nodes) {
    /** What every other pairing is compared with. */
    public static final Pairing REFERENCE = new Pairing("java-stock", RmKind.JAVA, NodeKind.STOCK);
    public static final Pairing DROP_IN = new Pairing("raddle-stock", Setup.SUBJECT, NodeKind.STOCK);
    public static final Pairing ALL_RADDLE = new Pairing("raddle-builtin", RmKind.RADDLE, NodeKind.BUILT_IN);
    public static final Pairing OUR_NODES = new Pairing("java-builtin", RmKind.JAVA, NodeKind.BUILT_IN);

    boolean isAvailable() {
        return Setup.SUBJECT == RmKind.RADDLE || nodes == NodeKind.STOCK;
    }
}
