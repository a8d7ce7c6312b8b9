package raddle.interop.harness;

/** Which ResourceManager a cluster runs. */
public enum RmKind {
    JAVA,
    RADDLE
}
