//! Queues, as `yarn queue` and the frameworks read them.

use raddle_core::{PartitionReport, QueueKey, QueueReport, QueueState};
use raddle_wire::proto::{self, QueueInfo};

use super::{Reporter, large, small};

impl Reporter<'_> {
    /// With `depth` levels of the queues below it. Sizes are the default partition's, as in Hadoop.
    pub fn queue(&self, key: QueueKey, depth: usize) -> QueueInfo {
        let report = self.core.queue_report(key);
        let (settings, none) = (report.settings, PartitionReport::default());
        let default = report.partitions.first().unwrap_or(&none);
        let state = match report.state {
            QueueState::Running => proto::QueueState::QRunning,
            QueueState::Draining => proto::QueueState::QDraining,
            QueueState::Stopped => proto::QueueState::QStopped,
        };
        let children = report.children.iter().filter(|_| depth > 0);
        let configured =
            report.partitions.iter().filter(|share| settings.shares.contains_key(&*share.label));
        QueueInfo {
            queue_name: Some(settings.name().into()),
            queue_path: Some(settings.path.clone()),
            capacity: Some(if default.weight.is_some() {
                0.0
            } else {
                default.relative_parts.0 as f32
            }),
            maximum_capacity: Some(default.relative_parts.1 as f32),
            current_capacity: Some(default.served as f32),
            weight: Some(default.weight.unwrap_or(-1.0) as f32),
            max_parallel_apps: small(settings.max_parallel_apps),
            state: Some(state.into()),
            accessible_node_labels: settings
                .labels
                .clone()
                .map_or(vec!["*".into()], Vec::from_iter),
            default_node_label_expression: settings.default_label.clone(),
            preemption_disabled: Some(true),
            intra_queue_preemption_disabled: Some(true),
            // QueueCLI picks the columns to print by this name.
            scheduler_type: Some("CapacityScheduler".into()),
            queue_statistics: Some(statistics(&report, default)),
            queue_configurations_map: configured.map(|share| self.share(share)).collect(),
            child_queues: children.map(|&child| self.queue(child, depth - 1)).collect(),
            applications: Vec::new(),
        }
    }

    fn share(&self, share: &PartitionReport) -> proto::QueueConfigurationsMap {
        proto::QueueConfigurationsMap {
            partition_name: share.label.to_string(),
            queue_configurations: Some(proto::QueueConfigurations {
                capacity: Some(share.relative_parts.0 as f32),
                absolute_capacity: Some(share.absolute_parts.0 as f32),
                max_capacity: Some(share.relative_parts.1 as f32),
                absolute_max_capacity: Some(share.absolute_parts.1 as f32),
                max_am_percentage: Some(share.master_share as f32),
                effective_min_capacity: Some(self.size(share.guaranteed)),
                effective_max_capacity: Some(self.size(share.ceiling)),
            }),
        }
    }
}

fn statistics(queue: &QueueReport<'_>, share: &PartitionReport) -> proto::QueueStatistics {
    proto::QueueStatistics {
        num_apps_submitted: large(queue.tally.submitted),
        num_apps_running: large(queue.running_apps),
        num_apps_pending: large(queue.pending_apps),
        num_apps_completed: large(queue.tally.finished),
        num_apps_killed: large(queue.tally.killed),
        num_apps_failed: large(queue.tally.failed),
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
