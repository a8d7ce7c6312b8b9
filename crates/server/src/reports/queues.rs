//! Queues, as `yarn queue` and the frameworks read them.

use raddle_types::ExtraResource;
use raddle_view::{QueuePartitionRow, QueueRow, QueueState, Queues};
use raddle_wire::proto::{self, QueueInfo};

use super::{large, small};

/// With those below it that are among `all`. Sizes are the default partition's, as in Hadoop.
pub fn queue(row: &QueueRow, all: &Queues, extras: &[ExtraResource]) -> QueueInfo {
    let (settings, none) = (&row.settings, QueuePartitionRow::default());
    let default = row.partitions.first().unwrap_or(&none);
    let state = match row.state {
        QueueState::Running => proto::QueueState::QRunning,
        QueueState::Draining => proto::QueueState::QDraining,
        QueueState::Stopped => proto::QueueState::QStopped,
    };
    let configured =
        row.partitions.iter().filter(|share| settings.shares.contains_key(&*share.label));
    QueueInfo {
        queue_name: Some(settings.name().into()),
        queue_path: Some(settings.path.clone()),
        capacity: Some(if default.weight.is_some() {
            0.0
        } else {
            default.relative.guaranteed as f32
        }),
        maximum_capacity: Some(default.relative.maximum as f32),
        current_capacity: Some(default.used_capacity as f32),
        weight: Some(default.weight.unwrap_or(-1.0) as f32),
        max_parallel_apps: small(settings.max_parallel_apps),
        state: Some(state.into()),
        accessible_node_labels: settings.labels.clone().map_or(vec!["*".into()], Vec::from_iter),
        default_node_label_expression: settings.default_label.clone(),
        preemption_disabled: Some(true),
        intra_queue_preemption_disabled: Some(true),
        // QueueCLI picks the columns to print by this name.
        scheduler_type: Some("CapacityScheduler".into()),
        queue_statistics: Some(statistics(row, default)),
        queue_configurations_map: configured.map(|share| configuration(share, extras)).collect(),
        child_queues: all.children(row).map(|child| queue(child, all, extras)).collect(),
        applications: Vec::new(),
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
