package raddle.interop.compare;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Lays a reply out as one entry for each value, so that two can be compared field by field, types included. */
public final class Json {
    /** Lists are in no agreed order, so an item goes by the first of these that it has. */
    private static final List<String> NAMES = List.of("queuePath", "queueName", "partitionName", "nodeHostName",
            "HostName", "username", "accessType", "resourceName", "name", "state", "key");

    private Json() {}

    /** Of the fields whose path ends in a match of {@code varying}, only the type is kept. */
    public static Map<String, String> flatten(JsonNode reply, String varying) {
        Map<String, String> fields = new TreeMap<>();
        add(fields, "", reply, ".*/(" + varying + ")");
        return fields;
    }

    /** A line for each field that is not the same in both. */
    public static List<String> differences(Map<String, String> java, Map<String, String> raddle) {
        return Stream.concat(java.keySet().stream(), raddle.keySet().stream())
                .distinct()
                .filter(field -> !Objects.equals(java.get(field), raddle.get(field)))
                .map(field -> "%n%s: stock shows <%s>, raddle <%s>"
                        .formatted(field, java.get(field), raddle.get(field)))
                .toList();
    }

    private static void add(Map<String, String> fields, String path, JsonNode node, String varying) {
        if (path.matches(varying) || node.isContainerNode() && node.isEmpty()) {
            fields.put(path, node.getNodeType().toString());
        } else if (node.isObject()) {
            node.fields().forEachRemaining(field ->
                    add(fields, path + "/" + field.getKey(), field.getValue(), varying));
        } else if (node.isArray()) {
            for (int index = 0; index < node.size(); index++) {
                JsonNode item = node.get(index);
                String name = Stream.concat(Stream.of(item), NAMES.stream().map(item::path))
                        .filter(JsonNode::isTextual).map(JsonNode::asText).findFirst().orElse("" + index);
                add(fields, path + "[" + name.replaceAll(":[1-9]\\d*$", ":PORT") + "]", item, varying);
            }
        } else if (node.isFloatingPointNumber()) {
            fields.put(path, "" + new BigDecimal(node.asDouble()).round(new MathContext(3)).doubleValue());
        } else {
            // The Java RM names itself by reverse look-up.
            fields.put(path, node.toString().replace("localhost", "127.0.0.1"));
        }
    }
}
