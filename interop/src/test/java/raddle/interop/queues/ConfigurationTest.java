package raddle.interop.queues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.OutputStream;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import raddle.interop.harness.Setup;

/** raddle reads the same values from a folder as Hadoop's Configuration class. */
class ConfigurationTest {
    private static final String SITE = """
            <?xml version="1.0" encoding="%s"?>
            <configuration xmlns:xi="http://www.w3.org/2001/XInclude">
              <property><name>
                a.spaced\t</name><value> größe\t</value></property>
              <property><name>a.locked</name><value>first</value><final>true</final></property>
              <property><name>a.locked</name><value>second</value></property>
              <property name="a.attribute" value="${a.locked}/${env.RADDLE_UNSET:-fallback}/${user.name}"/>
              <property><name>a.stops</name><value>${a.unknown}${a.locked}</value></property>
              <property><name>a.mixed</name><value>x<!-- c -->&amp;<![CDATA[<y>]]>
            z</value></property>
              <property><name>a.mixed</name><value></value></property>
              <property><name>a.nobody</name><value> </value></property>
              <property><name>yarn.resourcemanager.zk-address</name><value>zk:2181</value></property>
              <xi:include href="more.xml"/>
              <xi:include href="absent.xml"><xi:fallback/></xi:include>
            </configuration>
            """;

    @BeforeAll
    static void loadYarnsDeprecatedKeys() {
        new YarnConfiguration();
    }

    @Test
    void filesAsEditorsSaveThem() throws Exception {
        for (String saved : List.of("UTF-8", "UTF-8 BOM", "UTF-8 CRLF", "UTF-16", "ISO-8859-1 CRLF")) {
            String encoding = saved.split(" ")[0];
            String text = (saved.endsWith("BOM") ? "\uFEFF" : "") + SITE.formatted(encoding);
            Path folder = Setup.newFolder("conf");
            String lineEnd = saved.endsWith("CRLF") ? "\r\n" : "\n";
            Files.writeString(folder.resolve("yarn-site.xml"), text.replace("\n", lineEnd), Charset.forName(encoding));
            Files.writeString(folder.resolve("more.xml"),
                    "<configuration><property><name>a.more</name><value>0x10</value></property></configuration>");
            assertSameValues(folder);
        }
    }

    @Test
    void aVariableMayNameAnyKeyWithADefault() throws Exception {
        Configuration conf = defaults();
        Set<String> keys = new TreeSet<>();
        conf.forEach(entry -> keys.add(entry.getKey()));
        // Once HDFS's classes are loaded, this is another name for io.bytes.per.checksum.
        keys.remove("dfs.bytes-per-checksum");
        // Each key of raddle's table too, so that one which Hadoop lacks is found.
        Files.readAllLines(Setup.TARGET.resolve("../../crates/config/src/defaults.txt"))
                .forEach(line -> keys.add(line.split("=")[0]));
        // Where the old names of other modules' keys lead depends on which classes this JVM has loaded.
        keys.removeIf(Configuration::isDeprecated);
        assertTrue(keys.size() > 1000, "only " + keys.size() + " keys");

        Configuration site = new Configuration(false);
        // raddle's default for this one is loopback.
        site.set(YarnConfiguration.RM_HOSTNAME, "rm");
        keys.forEach(key -> site.set("uses." + key, "(${" + key + "})"));
        Path folder = Setup.newFolder("conf");
        try (OutputStream file = Files.newOutputStream(folder.resolve("yarn-site.xml"))) {
            site.writeXml(file);
        }
        conf.addResource(new org.apache.hadoop.fs.Path(folder.resolve("yarn-site.xml").toUri()));
        Map<String, String> ours = raddlesValues(folder);
        keys.forEach(key -> assertEquals(conf.get("uses." + key), ours.get("uses." + key), key));
    }

    /** Reads real public configurations from ../shared/configs, beside the repository. */
    @Test
    void publicConfigurations() throws Exception {
        Path sets = Setup.TARGET.resolve("../../../shared/configs");
        assumeTrue(Files.isDirectory(sets), "../shared/configs is absent");
        try (Stream<Path> folders = Files.list(sets)) {
            // The Fair Scheduler's sets have no site file.
            for (Path folder : folders.filter(set -> Files.exists(set.resolve("capacity-scheduler.xml"))).toList()) {
                assertSameValues(folder);
            }
        }
    }

    /** The three files that a stock ResourceManager's /conf page gives as its sources of defaults. */
    private static Configuration defaults() {
        Configuration conf = new Configuration(false);
        Stream.of("core-default.xml", "yarn-default.xml", "mapred-default.xml").forEach(conf::addResource);
        return conf;
    }

    private static void assertSameValues(Path folder) throws Exception {
        Configuration site = new Configuration(false);
        Configuration conf = defaults();
        Stream.of("core-site.xml", "yarn-site.xml", "capacity-scheduler.xml").map(folder::resolve)
                .filter(Files::exists).map(file -> new org.apache.hadoop.fs.Path(file.toUri()))
                .forEach(file -> List.of(site, conf).forEach(each -> each.addResource(file)));
        Map<String, String> theirs = new TreeMap<>();
        site.forEach(entry -> theirs.put(entry.getKey(), conf.get(entry.getKey())));
        theirs.keySet().removeIf(Configuration::isDeprecated);
        assertEquals(theirs, raddlesValues(folder), folder.toString());
    }

    private static Map<String, String> raddlesValues(Path folder) throws Exception {
        Process dump = new ProcessBuilder(Setup.TARGET.resolve("values").toString(), folder.toString()).start();
        Map<String, String> ours = new TreeMap<>();
        dump.inputReader().lines().map(line -> line.split(" ", -1)).forEach(pair ->
                ours.put(pair[0], new String(Base64.getDecoder().decode(pair[1]), StandardCharsets.UTF_8)));
        assertEquals(0, dump.waitFor(), folder.toString());
        assertFalse(ours.isEmpty());
        return ours;
    }
}
