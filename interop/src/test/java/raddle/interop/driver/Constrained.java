package raddle.interop.driver;

import java.util.Set;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.ResourceSizing;
import org.apache.hadoop.yarn.api.records.SchedulingRequest;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint.AbstractConstraint;
import org.apache.hadoop.yarn.util.resource.Resources;

/** Scheduling requests for small containers. */
public final class Constrained {
    private Constrained() {}

    public static SchedulingRequest request(long id, int count, String tag, AbstractConstraint constraint) {
        return SchedulingRequest.newInstance(id, Priority.newInstance(1), ExecutionTypeRequest.newInstance(),
                Set.of(tag), ResourceSizing.newInstance(count, Resources.clone(Driver.SMALL)), constraint.build());
    }
}
