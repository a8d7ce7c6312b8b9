//! The Capacity Scheduler's keys for preemption.

use std::time::Duration;

use raddle_types::{IntraQueuePreemption, Preemption};

use super::monitors;
use crate::Reader;
use crate::rm::scheduling::share;

const PREFIX: &str = "yarn.resourcemanager.monitor.capacity.preemption.";

/// Keys that work around victims being chosen without regard to any request.
const NEEDLESS: [&str; 6] = [
    "yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor",
    "yarn.resourcemanager.monitor.capacity.preemption.select_based_on_reserved_containers",
    "yarn.resourcemanager.monitor.capacity.preemption.additional_res_balance_based_on_reserved_containers",
    "yarn.resourcemanager.monitor.capacity.preemption.conservative-drf",
    "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.conservative-drf",
    "yarn.scheduler.capacity.lazy-preemption-enabled",
];
/// Switches for preempting on behalf of a queue that has its guarantee, each with its other keys' prefix.
const BEYOND_GUARANTEES: [&str; 2] = [
    "yarn.resourcemanager.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.",
    "yarn.scheduler.capacity.ordering-policy.priority-utilization.underutilized-preemption.",
];

/// `None` if preemption is off. Its keys are checked all the same.
pub(super) fn read(reader: &mut Reader<'_>) -> Option<Preemption> {
    let key = |name: &str| format!("{PREFIX}{name}");
    let mut millis = |name: &str, default: Duration| {
        reader.int_in(&key(name), 0..=i32::MAX as u64).map_or(default, Duration::from_millis)
    };
    let default = Preemption::default();
    let (wait, interval) = (
        millis("max_wait_before_kill", default.wait),
        millis("monitoring_interval", default.interval),
    );
    let dead_zone = key("max_ignored_over_capacity");
    let settings = Preemption {
        wait,
        interval,
        dead_zone: reader.float(&dead_zone).unwrap_or(default.dead_zone),
        most_per_interval: share(reader, &key("total_preemption_per_round")),
        observe_only: reader.bool(&key("observe_only"), default.observe_only),
        within_queue: within_queue(reader),
    };
    if settings.dead_zone < 0.0 {
        reader
            .error(&dead_zone, "is negative; use 0 or more, such as 0.1 for 10% of the guarantee");
    }
    let is_on = monitors::is_on(reader, monitors::PREEMPTION);
    report_unused_keys(reader, is_on);
    is_on.then_some(settings)
}

fn within_queue(reader: &mut Reader<'_>) -> Option<IntraQueuePreemption> {
    let key = |name: &str| format!("{PREFIX}intra-queue-preemption.{name}");
    let default = IntraQueuePreemption::default();
    let order = |policy: &str| match &*policy.to_lowercase() {
        "priority_first" => Some(true),
        "userlimit_first" => Some(false),
        _ => None,
    };
    let settings = IntraQueuePreemption {
        from: share(reader, &key("minimum-threshold")).unwrap_or(default.from),
        most_at_once: share(reader, &key("max-allowable-limit")).unwrap_or(default.most_at_once),
        priority_first: reader
            .parsed(&key("preemption-order-policy"), "userlimit_first or priority_first", order)
            .unwrap_or(default.priority_first),
    };
    reader.bool(&key("enabled"), false).then_some(settings)
}

fn report_unused_keys(reader: &mut Reader<'_>, is_on: bool) {
    let needless =
        Vec::from_iter(NEEDLESS.into_iter().filter(|key| reader.string(key).is_some() && is_on));
    let message = "has no meaning here, since raddle preempts exactly what makes room for a \
                   waiting container; leave it or remove it";
    reader.warn_of_all(&needless, message);
    for prefix in BEYOND_GUARANTEES {
        let switch = format!("{prefix}enabled");
        if reader.bool(&switch, false) && is_on {
            let message = "raddle preempts from another queue only up to a queue's guarantee, so \
                           what is above that evens out only as containers end; raise the \
                           capacity of a queue that needs more at once";
            reader.warn(&switch, message);
        }
        reader.unread(prefix).into_iter().for_each(|key| reader.accept(key));
    }
}
