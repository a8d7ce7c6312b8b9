//! Queues, as `yarn queue` and the frameworks read them.

use raddle_types::{ExtraResource, FairQueue, QueueSettings};
use raddle_view::{QueuePartitionRow, QueueRow, QueueState, Queues};
use raddle_wire::proto::{self, QueueInfo};

use super::{large, small};

/// With those below it that are among `all`. Sizes are the default partition's, as in Hadoop.
pub fn queue(row: &QueueRow, all: &Queues, extras: &[ExtraResource]) -> QueueInfo {
    let (settings, none) = (&row.settings, QueuePartitionRow::default());
    let default = row.partitions.first().unwrap_or(&none);
    let for_scheduler = match settings.fair {
        Some(fair) => for_fair_scheduler(settings, fair, default),
        None => for_capacity_scheduler(row, default, extras),
    };
    let state = match row.state {
        QueueState::Running => proto::QueueState::QRunning,
        QueueState::Draining => proto::QueueState::QDraining,
        QueueState::Stopped => proto::QueueState::QStopped,
    };
    QueueInfo {
        queue_name: Some(settings.reported_name().into()),
        state: Some(state.into()),
        queue_statistics: Some(statistics(row, default)),
        child_queues: all.children(row).map(|child| queue(child, all, extras)).collect(),
        ..for_scheduler
    }
}

fn for_fair_scheduler(
    settings: &QueueSettings,
    fair: FairQueue,
    share: &QueuePartitionRow,
) -> QueueInfo {
    let (used, fair_share) = (share.used.memory_mb as f32, share.guaranteed.memory_mb as f32);
    QueueInfo {
        scheduler_type: Some("FairScheduler".into()),
        capacity: Some(share.absolute.guaranteed as f32),
        current_capacity: Some(if fair_share > 0.0 { used / fair_share } else { 0.0 }),
        weight: Some(fair.weight as f32),
        // Hadoop has this one the wrong way round, and its clients expect that.
        preemption_disabled: Some(settings.preemptable),
        min_resource_vcore: small(fair.minimum.vcores as usize),
        min_resource_memory: large(fair.minimum.memory_mb),
        max_resource_memory: large(share.own_maximum.memory_mb),
        reserved_resource_vcore: small(share.reserved.vcores as usize),
        reserved_resource_memory: large(share.reserved.memory_mb),
        steady_fair_share_vcore: small(share.steady.vcores as usize),
        steady_fair_share_memory: large(share.steady.memory_mb),
        max_running_app: small(settings.max_parallel_apps),
        ..QueueInfo::default()
    }
}

fn for_capacity_scheduler(
    row: &QueueRow,
    default: &QueuePartitionRow,
    extras: &[ExtraResource],
) -> QueueInfo {
    let settings = &row.settings;
    let configured =
        row.partitions.iter().filter(|share| settings.shares.contains_key(&*share.label));
    QueueInfo {
        capacity: Some(if default.weight.is_some() {
            0.0
        } else {
            default.relative.guaranteed as f32
        }),
        queue_path: Some(settings.path.clone()),
        maximum_capacity: Some(default.relative.maximum as f32),
        current_capacity: Some(default.used_capacity as f32),
        weight: Some(default.weight.unwrap_or(-1.0) as f32),
        max_parallel_apps: small(settings.max_parallel_apps),
        accessible_node_labels: settings.labels.clone().map_or(vec!["*".into()], Vec::from_iter),
        default_node_label_expression: settings.default_label.clone(),
        preemption_disabled: Some(!settings.preemptable),
        intra_queue_preemption_disabled: Some(!settings.preemptable_within),
        // QueueCLI picks the columns to print by this name.
        scheduler_type: Some("CapacityScheduler".into()),
        queue_configurations_map: configured.map(|share| configuration(share, extras)).collect(),
        ..QueueInfo::default()
    }
}

fn configuration(
    share: &QueuePartitionRow,
    extras: &[ExtraResource],
) -> proto::QueueConfigurationsMap {
    proto::QueueConfigurationsMap {
        partition_name: share.label.to_string(),
        queue_configurations: Some(proto::QueueConfigurations {
            capacity: Some(share.relative.guaranteed as f32),
            absolute_capacity: Some(share.absolute.guaranteed as f32),
            max_capacity: Some(share.relative.maximum as f32),
            absolute_max_capacity: Some(share.absolute.maximum as f32),
            max_am_percentage: Some(share.am_share as f32),
            effective_min_capacity: Some(proto::Resource::write(share.guaranteed, extras)),
            effective_max_capacity: Some(proto::Resource::write(share.maximum, extras)),
        }),
    }
}

fn statistics(queue: &QueueRow, share: &QueuePartitionRow) -> proto::QueueStatistics {
    proto::QueueStatistics {
        num_apps_submitted: large(queue.counters.submitted),
        num_apps_running: large(queue.running_apps),
        num_apps_pending: large(queue.pending_apps),
        num_apps_completed: large(queue.counters.finished),
        num_apps_killed: large(queue.counters.killed),
        num_apps_failed: large(queue.counters.failed),
        num_active_users: large(if queue.children.is_empty() { queue.active_users } else { 0 }),
        available_memory_mb: large(share.available.memory_mb),
        allocated_memory_mb: large(share.used.memory_mb),
        pending_memory_mb: large(share.pending.memory_mb),
        reserved_memory_mb: large(share.reserved.memory_mb),
        available_vcores: large(share.available.vcores),
        allocated_vcores: large(share.used.vcores),
        pending_vcores: large(share.pending.vcores),
        reserved_vcores: large(share.reserved.vcores),
        allocated_containers: large(share.containers),
        pending_containers: large(share.pending_containers),
        reserved_containers: large(share.reserved_containers),
    }
}
