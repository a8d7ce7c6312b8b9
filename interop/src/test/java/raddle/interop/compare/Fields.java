package raddle.interop.compare;

import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptReport;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationResourceUsageReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.apache.hadoop.yarn.security.ContainerTokenIdentifier;

/**
 * The fields of Hadoop's reports that must agree. Left out are the RM's own wording (diagnostics), addresses on its
 * web server, and figures that grow with time; scenarios check those one by one.
 */
public final class Fields {
    private Fields() {}

    public static Map<String, Object> of(ApplicationReport report) {
        Map<String, Object> fields = read(report, "ApplicationId", "CurrentApplicationAttemptId", "User", "Queue",
                "Name", "ApplicationType", "ApplicationTags", "YarnApplicationState", "FinalApplicationStatus",
                "Progress", "Host", "RpcPort", "OriginalTrackingUrl", "StartTime",
                "FinishTime", "Priority", "LogAggregationStatus", "AppNodeLabelExpression", "AmNodeLabelExpression",
                "ClientToAMToken");
        fields.put("Unmanaged", report.isUnmanagedApp());
        fields.put("HasAmRmToken", report.getAMRMToken() != null);
        fields.put("Timeouts", report.getApplicationTimeouts().keySet());
        return fields;
    }

    public static Map<String, Object> of(ApplicationResourceUsageReport usage) {
        return read(usage, "NumUsedContainers", "NumReservedContainers", "UsedResources", "ReservedResources",
                "NeededResources", "QueueUsagePercentage", "ClusterUsagePercentage", "PreemptedMemorySeconds");
    }

    public static Map<String, Object> of(ApplicationAttemptReport report) {
        return read(report, "ApplicationAttemptId", "YarnApplicationAttemptState", "AMContainerId", "Host", "RpcPort",
                "StartTime", "FinishTime");
    }

    public static Map<String, Object> of(ContainerReport report) {
        return read(report, "ContainerId", "AllocatedResource", "AssignedNode", "Priority", "CreationTime",
                "FinishTime", "ContainerState", "ContainerExitStatus", "ExecutionType");
    }

    public static Map<String, Object> of(Container container) {
        return read(container, "Id", "NodeId", "Resource", "Priority", "AllocationRequestId", "ExecutionType",
                "Version");
    }

    public static Map<String, Object> of(ContainerStatus status) {
        return read(status, "ContainerId", "State", "ExitStatus");
    }

    public static Map<String, Object> of(NodeReport report) {
        return read(report, "NodeId", "NodeState", "RackName", "Capability", "Used", "NumContainers", "HealthReport",
                "NodeLabels", "NodeUpdateType");
    }

    public static Map<String, Object> of(QueueInfo queue) {
        return read(queue, "QueueName", "QueuePath", "QueueState", "Capacity", "MaximumCapacity", "CurrentCapacity",
                "AccessibleNodeLabels", "DefaultNodeLabelExpression", "PreemptionDisabled");
    }

    public static Map<String, Object> of(ContainerTokenIdentifier token) {
        return read(token, "ContainerID", "NmHostAddress", "ApplicationSubmitter", "Resource", "ExpiryTimeStamp",
                "RMIdentifier", "Priority", "CreationTime", "LogAggregationContext", "NodeLabelExpression",
                "ContainerType", "ExecutionType", "Version", "AllocationRequestId");
    }

    /** Calls the getter of each named property. */
    public static Map<String, Object> read(Object report, String... properties) {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (String property : properties) {
            try {
                fields.put(property, report.getClass().getMethod("get" + property).invoke(report));
            } catch (ReflectiveOperationException failure) {
                throw new AssertionError("Cannot read " + property, failure);
            }
        }
        return fields;
    }
}
