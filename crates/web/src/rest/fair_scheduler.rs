//! The queue tree, as Hadoop's Fair Scheduler describes its own.

use raddle_types::Resource;
use raddle_view::{QueueRow, Queues};

use super::{Sizes, small};
use crate::json::Object;

pub(super) struct Tree<'a> {
    pub(super) queues: &'a Queues,
    pub(super) sizes: Sizes<'a>,
    pub(super) largest: Resource,
}

impl Tree<'_> {
    pub(super) fn root(&self, out: &mut Object<'_>, root: &QueueRow) {
        out.put("type", "fairScheduler").object("rootQueue", |out| self.queue(out, root));
    }

    fn queue(&self, out: &mut Object<'_>, queue: &QueueRow) {
        let settings = &queue.settings;
        let Some((share, fair)) = queue.partitions.first().zip(settings.fair) else { return };
        let cluster = self.queues.partitions.first().map_or(Resource::ZERO, |it| it.capacity);
        let ams = queue.leaf.as_ref().and_then(|leaf| leaf.ams.first());
        let (am_used, am_max) = ams.map(|ams| (ams.held, ams.limit)).unwrap_or_default();
        out.maybe("type", queue.leaf.as_ref().map(|_| "fairSchedulerLeafQueueInfo"))
            .put("maxApps", small(settings.max_parallel_apps));
        let sizes = [
            ("minResources", fair.minimum),
            ("maxResources", share.own_maximum),
            ("usedResources", share.used),
            ("amUsedResources", am_used),
            ("amMaxResources", am_max),
            ("demandResources", (share.used + share.pending).min_each(fair.maximum_in(cluster))),
            ("steadyFairResources", share.steady),
            ("fairResources", share.guaranteed),
            ("clusterResources", cluster),
            ("reservedResources", share.reserved),
            ("maxContainerAllocation", settings.max_container.min_each(self.largest)),
        ];
        self.sizes.put_all(out, &sizes);
        out.put("pendingContainers", share.pending_containers)
            .put("allocatedContainers", share.containers)
            .put("reservedContainers", share.reserved_containers)
            .put("queueName", &settings.path)
            .put("schedulingPolicy", settings.ordering.fair_name())
            .put("preemptable", settings.preemptable);
        if queue.leaf.is_some() {
            out.put("numPendingApps", queue.pending_apps).put("numActiveApps", queue.running_apps);
        } else if !queue.children.is_empty() {
            out.object("childQueues", |out| {
                out.list("queue", self.queues.children(queue), |out, child| self.queue(out, child));
            });
        }
    }
}
