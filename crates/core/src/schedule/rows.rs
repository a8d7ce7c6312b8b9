//! Checks the rows that AMs send, and refuses what Hadoop refuses.

use raddle_types::{Resource, Time, text};

use super::asks::{ANYWHERE, Ask, AskRow};
use crate::Core;
use crate::app::App;
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{PartitionKey, QueueKey};
use crate::refusal::{Refusal, RefusalKind};

fn invalid(kind: RefusalKind, fault: String) -> Refusal {
    kind.because(format!("Invalid resource request: {fault}"))
}

impl Core {
    /// The label of a `*` row that has none: the application's, or else its queue's.
    fn default_label<'a>(&'a self, queue: QueueKey, app_label: Option<&'a str>) -> Option<&'a str> {
        app_label.or(self.queues[queue].settings.default_label.as_deref())
    }

    pub(crate) fn home_partition(&self, app: &App) -> PartitionKey {
        let label = self.default_label(app.queue, app.submission.label.as_deref());
        self.cluster.partition_named(label.unwrap_or_default().trim()).unwrap_or(DEFAULT_PARTITION)
    }

    /// Rounds a row's size and finds its partition.
    pub(crate) fn check_row(
        &self,
        row: &mut AskRow,
        queue: QueueKey,
        app_label: Option<&str>,
        now: Time,
    ) -> Result<PartitionKey, Refusal> {
        let maximum = self.max_container_in(queue, now);
        // A row that only cancels must get through even if the largest node has since left.
        if !row.size.fits_in(maximum) && row.count > 0 {
            return Err(invalid(RefusalKind::BadSize, self.oversize(row.size, queue, maximum)));
        }
        row.size = self.settings.sizes.round_up(row.size).min_each(maximum);

        let own = row.label.as_deref();
        let label =
            if row.place == ANYWHERE { own.or(self.default_label(queue, app_label)) } else { own };
        let (label, path) = (label.map_or("", str::trim), &self.queues[queue].settings.path);
        let fault = match self.cluster.partition_named(label) {
            _ if label.is_empty() => return Ok(DEFAULT_PARTITION),
            _ if !self.settings.labels_enabled => format!(
                "it names the label {label:?}, but node labels are off; drop the label, or set \
                 yarn.node-labels.enabled"
            ),
            _ if row.place != ANYWHERE => {
                format!(
                    "the label {label:?} is on the row for {}; a label goes on the * row only",
                    row.place
                )
            }
            _ if label.contains("&&") => {
                format!("{label:?} names several labels; a node has at most one")
            }
            _ if !self.queues[queue].settings.may_use(label) => format!(
                "queue {path} may not use the label {label:?}; see \
                 yarn.scheduler.capacity.{path}.accessible-node-labels"
            ),
            Some(partition) => return Ok(partition),
            None => format!(
                "the cluster has no label {label:?}; `yarn cluster --list-node-labels` shows those it has"
            ),
        };
        Err(invalid(RefusalKind::BadLabel, fault))
    }

    fn oversize(&self, asked: Resource, queue: QueueKey, maximum: Resource) -> String {
        let at = asked
            .amounts()
            .iter()
            .zip(maximum.amounts())
            .position(|(&asked, most)| asked > most)
            .unwrap_or(0);
        let extra = at.checked_sub(2).and_then(|at| self.settings.extra_resources.get(at));
        let amount = |size: Resource| match extra {
            Some(extra) => format!("{}{} of {}", size.amounts()[at], extra.unit, extra.name),
            None if at == 0 => format!("{} MB", size.memory_mb),
            None => text::count(size.vcores, "vcore"),
        };
        let binds = |limit: Resource| limit.amounts()[at] == maximum.amounts()[at];
        let (settings, unit) =
            (&self.queues[queue].settings, if at == 0 { "mb" } else { "vcores" });
        let limit = match extra {
            _ if binds(settings.max_container) => {
                format!("the maximum-allocation of queue {} allows", settings.path)
            }
            _ if !binds(self.settings.sizes.maximum) => "the largest running node has".into(),
            Some(extra) => format!("yarn.resource-types.{}.maximum-allocation allows", extra.name),
            None => format!("yarn.scheduler.maximum-allocation-{unit} allows"),
        };
        format!("it asks for {} in one container, but {limit} {}", amount(asked), amount(maximum))
    }

    /// The partition that an ask is served in and charged to. If the operator allows it, that of
    /// an unlabelled strict ask is its hosts' own.
    pub(crate) fn partition_for(&self, ask: &Ask, queue: QueueKey) -> PartitionKey {
        if !self.settings.strict_asks_follow_hosts
            || ask.named_partition != DEFAULT_PARTITION
            || !ask.is_strict()
        {
            return ask.named_partition;
        }
        let cluster = &self.cluster;
        let hosts = ask.hosts.keys().filter_map(|name| cluster.hosts.find(name));
        let partitions =
            hosts.flat_map(|host| &cluster.hosts[host].nodes).map(|&node| cluster[node].partition);
        let open = partitions
            .filter(|&key| self.queues[queue].settings.may_use(&cluster.partitions[key].label));
        open.min().unwrap_or(DEFAULT_PARTITION)
    }

    /// By default such an ask waits and is explained, because an exception can kill an AM.
    pub(crate) fn refuse_if_impossible(
        &self,
        ask: &Ask,
        queue: QueueKey,
        may_borrow: bool,
    ) -> Result<(), Refusal> {
        if !self.settings.refuse_impossible_asks || ask.wanted() == 0 {
            return Ok(());
        }
        let partition = self.partition_for(ask, queue);
        let conflicts = self.strict_host_conflicts(ask, partition, may_borrow);
        let fault = match conflicts.first() {
            Some(conflict) if ask.is_strict() && conflicts.len() == ask.hosts.len() => {
                conflict.clone()
            }
            _ if partition != DEFAULT_PARTITION
                && self.cluster.partitions[partition].nodes.is_clear() =>
            {
                self.no_nodes_in(partition)
            }
            _ => return Ok(()),
        };
        Err(invalid(RefusalKind::BadSize, format!("{fault} (raddle.asks.refuse-impossible)")))
    }
}
