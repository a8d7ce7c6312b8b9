//! The beans that dashboards scrape, as Hadoop's `JMXJsonServlet` serves them.

use std::collections::HashMap;

use axum::extract::State;
use axum::response::Response;
use raddle_server::links::machine_name;
use raddle_server::reports::http_address;
use raddle_types::{AppState, NodeState};
use raddle_view::{NodeRow, QueueRow, Totals};
use serde_json::{Map, Value, json};

use super::Tables;
use crate::Web;
use crate::error::{Answer, Error};
use crate::json::respond;
use crate::params::Params;

const PREFIX: &str = "Hadoop:service=ResourceManager,name=";
/// The running applications are counted by age, from each of these minutes to the next.
const AGES: [u64; 4] = [0, 60, 300, 1440];

pub async fn beans(State(web): State<Web>, params: Params) -> Answer {
    let (pattern, attribute) = match params.get("get").map(|get| get.split_once("::")) {
        Some(Some((pattern, attribute))) => (pattern, Some(attribute.to_owned())),
        Some(None) => {
            return Err(Error::bad("get takes a bean's name, :: and an attribute's name"));
        }
        None => (params.get("qry").unwrap_or("*:*"), None),
    };
    let pattern = Pattern::parse(pattern).ok_or_else(|| {
        Error::bad(format!("qry takes a bean's name or a pattern, such as {PREFIX}*"))
    })?;
    let mut found = Found { pattern, attribute, beans: Vec::new() };
    let tables = Tables::read(&web).await;
    found.add("RMInfo", || json!({"State": if tables.is_some() { "active" } else { "standby" }}));
    Ok(match tables {
        Some(tables) => tables.rm.clone().offload(move || found.with(&tables).reply()).await,
        None => found.reply(),
    })
}

struct Found {
    pattern: Pattern,
    attribute: Option<String>,
    beans: Vec<Map<String, Value>>,
}

impl Found {
    fn add(&mut self, name: &str, attributes: impl FnOnce() -> Value) {
        let full_name = format!("{PREFIX}{name}");
        if !self.pattern.matches(&full_name) {
            return;
        }
        let Value::Object(mut bean) = attributes() else { return };
        if let Some(wanted) = &self.attribute {
            bean.retain(|key, _| key == wanted);
            if bean.is_empty() {
                bean.insert("result".into(), "ERROR".into());
                bean.insert(
                    "message".into(),
                    format!("No attribute with name {wanted} was found.").into(),
                );
            }
        }
        // Metrics go by their own name, and other beans by their Java class.
        let package = if name.starts_with("RM") {
            "org.apache.hadoop.yarn.server.resourcemanager."
        } else {
            ""
        };
        bean.insert("modelerType".into(), format!("{package}{name}").into());
        bean.insert("name".into(), full_name.into());
        self.beans.push(bean);
    }

    fn with(mut self, tables: &Tables) -> Self {
        self.add("ClusterMetrics", || cluster(tables));
        self.add("RMNMInfo", || {
            let live = tables.nodes.iter().filter(|node| node.report.state.is_active());
            json!({"LiveNodeManagers": Value::from_iter(live.map(node)).to_string()})
        });
        let ages = ages(tables);
        for row in &tables.queues.rows {
            // Any user may name a created queue, and these have a meaning in a bean's name.
            let path = row.settings.path.replace([',', '=', ':', '*', '?', '"'], "_");
            let levels = path.split('.').enumerate();
            let levels: String = levels.map(|(depth, name)| format!(",q{depth}={name}")).collect();
            let ages = ages.get(&row.settings.path[..]).copied().unwrap_or_default();
            self.add(&format!("QueueMetrics{levels}"), || queue(row, ages));
        }
        self
    }

    /// Laid out as Jackson does, with ` : `, since scripts read it line by line.
    fn reply(self) -> Response {
        let bean = |mut bean: Map<String, Value>| {
            let first = ["name", "modelerType"].map(|key| bean.remove_entry(key));
            let fields = first.into_iter().flatten().chain(bean);
            let lines: Vec<_> =
                fields.map(|(key, value)| format!("    {} : {value}", json!(key))).collect();
            format!(" {{\n{}\n  }}", lines.join(",\n"))
        };
        let beans: Vec<_> = self.beans.into_iter().map(bean).collect();
        respond(format!("{{\n  \"beans\" : [{} ]\n}}\n", beans.join(",")))
    }
}

fn cluster(Tables { rm, nodes, queues, .. }: &Tables) -> Value {
    let (totals, [from_nodes, from_masters, from_clients]) =
        (Totals::of(nodes, queues), rm.waiting_calls());
    json!({
        "tag.ClusterMetrics": "ResourceManager",
        "tag.Context": "yarn",
        "tag.Hostname": machine_name(),
        "NumActiveNMs": totals.nodes(NodeState::Running),
        "NumDecommissioningNMs": totals.nodes(NodeState::Decommissioning),
        "NumDecommissionedNMs": totals.nodes(NodeState::Decommissioned),
        "NumLostNMs": totals.nodes(NodeState::Lost),
        "NumUnhealthyNMs": totals.nodes(NodeState::Unhealthy),
        "NumRebootedNMs": totals.nodes(NodeState::Rebooted),
        "NumShutdownNMs": totals.nodes(NodeState::Shutdown),
        "CapabilityMB": totals.capacity.memory_mb,
        "CapabilityVirtualCores": totals.capacity.vcores,
        "UtilizedMB": totals.utilized_mb,
        "UtilizedVirtualCores": totals.utilized_cores.ceil() as u64,
        "ContainerAssignedPerSecond": queues.allocated_last_second,
        "RmDispatcherEventQueueSize": from_clients,
        "SchedulerDispatcherEventQueueSize": from_nodes + from_masters,
    })
}

fn node(NodeRow { report: node, version, .. }: &NodeRow) -> Value {
    json!({
        "HostName": node.id.host,
        "Rack": node.rack,
        "State": node.state.name(),
        "NodeId": node.id.to_string(),
        "NodeHTTPAddress": http_address(&node.id, node.http_port),
        "LastHealthUpdate": node.health.checked.0,
        "HealthReport": node.health.report,
        "NodeManagerVersion": version,
        "NumContainers": node.containers,
        "UsedMemoryMB": node.used.memory_mb,
        "AvailableMemoryMB": (node.capacity - node.used).memory_mb,
    })
}

fn ages(tables: &Tables) -> HashMap<&str, [usize; AGES.len()]> {
    let (mut ages, now) = (HashMap::<_, [usize; AGES.len()]>::new(), tables.rm.now());
    for app in tables.apps.iter().filter(|app| app.state == AppState::Running) {
        let minutes = (now - app.launched.unwrap_or(app.submitted)).as_secs() / 60;
        let bucket = AGES.iter().rposition(|&least| minutes >= least).unwrap_or(0);
        for path in
            std::iter::successors(Some(&app.queue[..]), |path| Some(path.rsplit_once('.')?.0))
        {
            ages.entry(path).or_default()[bucket] += 1;
        }
    }
    ages
}

/// As in Hadoop, sizes are the default partition's.
fn queue(row: &QueueRow, ages: [usize; AGES.len()]) -> Value {
    let none = Default::default();
    let share = row.partitions.first().unwrap_or(&none);
    let ams = row.leaf.as_ref().and_then(|leaf| leaf.ams.first());
    let (held, limit) = ams.map(|ams| (ams.held, ams.limit)).unwrap_or_default();
    let counts: [(&str, u64); _] = [
        ("AppsSubmitted", row.counters.submitted),
        ("AppsRunning", row.running_apps as u64),
        ("AppsPending", row.pending_apps as u64),
        ("AppsCompleted", row.counters.finished),
        ("AppsKilled", row.counters.killed),
        ("AppsFailed", row.counters.failed),
        ("ActiveUsers", row.leaf.as_ref().map_or(0, |_| row.active_users as u64)),
        ("ActiveApplications", row.active_apps as u64),
        ("AllocatedContainers", share.containers as u64),
        ("PendingContainers", share.pending_containers),
        ("ReservedContainers", share.reserved_containers as u64),
        ("AggregateContainersAllocated", row.counters.allocated),
        ("AggregateContainersReleased", row.counters.released),
        ("AggregateContainersPreempted", row.counters.preempted.containers()),
        ("AggregateMemoryMBPreempted", row.counters.preempted.memory_mb),
        ("AggregateMemoryMBSecondsPreempted", row.counters.preempted.memory_seconds),
        ("AggregateVcoresPreempted", row.counters.preempted.vcores),
        ("AggregateVcoreSecondsPreempted", row.counters.preempted.vcore_seconds),
    ];
    let mut bean = json!({"tag.Queue": row.settings.path, "tag.Context": "yarn", "tag.Hostname": machine_name()});
    counts.into_iter().for_each(|(key, count)| bean[key] = count.into());
    AGES.iter().zip(ages).for_each(|(age, count)| bean[format!("running_{age}")] = count.into());
    let mut sizes = vec![
        ("Allocated", share.used),
        ("Available", share.available),
        ("Pending", share.pending),
        ("Reserved", share.reserved),
    ];
    if let Some(fair) = row.settings.fair {
        bean["tag.SchedulingPolicy"] = row.settings.ordering.fair_name().into();
        bean["MaxApps"] = row.settings.max_parallel_apps.min(i32::MAX as usize).into();
        sizes.extend([
            ("FairShare", share.guaranteed),
            ("SteadyFairShare", share.steady),
            ("MinShare", fair.minimum),
            ("MaxShare", share.own_maximum),
            ("MaxAMShare", limit),
            ("AmResourceUsage", held),
        ]);
    } else {
        sizes.extend([
            ("Guaranteed", share.guaranteed),
            ("MaxCapacity", share.maximum),
            ("AMResourceLimit", limit),
            ("UsedAMResource", held),
        ]);
        let parts = [
            ("UsedCapacity", share.used_capacity),
            ("AbsoluteUsedCapacity", share.absolute_used_capacity),
            ("GuaranteedCapacity", share.relative.guaranteed),
            ("GuaranteedAbsoluteCapacity", share.absolute.guaranteed),
            ("MaxCapacity", share.relative.maximum),
            ("MaxAbsoluteCapacity", share.absolute.maximum),
        ];
        parts.into_iter().for_each(|(key, part)| bean[key] = part.into());
    }
    for (name, size) in sizes {
        bean[format!("{name}MB")] = size.memory_mb.into();
        bean[format!("{name}VCores")] = size.vcores.into();
    }
    bean
}

/// A JMX `ObjectName`, which may hold `*` and `?`.
struct Pattern {
    domain: String,
    properties: Vec<(String, String)>,
    /// It ends in `,*`, so a name may have more properties.
    is_open: bool,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let (domain, list) = text.split_once(':')?;
        let named = list.split(',').filter(|&property| property != "*");
        let properties = named.map(|pair| pair.split_once('=').map(|(k, v)| (k.into(), v.into())));
        Some(Self {
            domain: domain.into(),
            properties: properties.collect::<Option<_>>()?,
            is_open: list.split(',').any(|property| property == "*"),
        })
    }

    fn matches(&self, name: &str) -> bool {
        let Some(name) = Self::parse(name) else { return false };
        let has = |(key, value): &(String, String)| {
            name.properties.iter().any(|property| property.0 == *key && glob(value, &property.1))
        };
        glob(&self.domain, &name.domain)
            && self.properties.iter().all(has)
            && (self.is_open || self.properties.len() == name.properties.len())
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_follow_the_rules_of_object_names() {
        let name = format!("{PREFIX}QueueMetrics,q0=root,q1=etl");
        for (pattern, matches) in [
            ("*:*", true),
            ("Hadoop:*", true),
            ("java.lang:*", false),
            ("Hadoop:name=QueueMetrics,*", true),
            ("Hadoop:q1=e?l,q0=root,name=Queue*,service=ResourceManager", true),
            ("Hadoop:service=ResourceManager,name=QueueMetrics,q0=root", false),
            ("Hadoop:service=ResourceManager,name=*", false),
        ] {
            assert_eq!(Pattern::parse(pattern).unwrap().matches(&name), matches, "{pattern}");
        }
        assert!(Pattern::parse("Hadoop").is_none() && Pattern::parse("Hadoop:name").is_none());
    }
}
