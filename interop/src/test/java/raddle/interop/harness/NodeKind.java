package raddle.interop.harness;

/** Which worker a node runs: Hadoop's NodeManager or {@code raddle node}. */
public enum NodeKind {
    STOCK,
    BUILT_IN
}
