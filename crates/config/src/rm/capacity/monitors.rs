//! The Capacity Scheduler's monitors. In Hadoop they are classes, and here switches for features.

use crate::Reader;

const ENABLE: &str = "yarn.resourcemanager.scheduler.monitor.enable";
const POLICIES: &str = "yarn.resourcemanager.scheduler.monitor.policies";
const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.";

pub(super) const PREEMPTION: &str = "monitor.capacity.ProportionalCapacityPreemptionPolicy";
pub(super) const DELETION: &str = "scheduler.capacity.AutoCreatedQueueDeletionPolicy";
pub(in crate::rm) const REFRESH: &str = "scheduler.capacity.QueueConfigurationAutoRefreshPolicy";
/// Moves guarantees to the created leaves that are in use, which raddle always does.
const MANAGEMENT: &str = "scheduler.capacity.QueueManagementDynamicEditPolicy";

pub(in crate::rm) fn is_on(reader: &mut Reader<'_>, monitor: &str) -> bool {
    let classes = reader.list(POLICIES).unwrap_or(vec![format!("{PACKAGE}{PREEMPTION}")]);
    if !reader.bool(ENABLE, false) {
        return false;
    }
    let is = |class: &str, monitor: &str| class.strip_prefix(PACKAGE) == Some(monitor);
    let known = [PREEMPTION, DELETION, REFRESH, MANAGEMENT];
    if let Some(other) = classes.iter().find(|class| !known.iter().any(|it| is(class, it))) {
        let message = format!(
            "raddle cannot load the Java class {other}, so what it does is lost; for preemption, \
             list {PACKAGE}{PREEMPTION}"
        );
        reader.warn(POLICIES, message);
    }
    classes.iter().any(|class| is(class, monitor))
}
