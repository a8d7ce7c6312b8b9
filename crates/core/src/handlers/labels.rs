//! Node labels, set by admins or reported by nodes. Each call applies all or nothing.

use raddle_types::{Label, NodeId, PartitionKey};

use crate::api::{Refusal, refuse};
use crate::model::Model;

fn require_enabled(model: &Model) -> Result<(), Refusal> {
    if model.settings.labels_enabled {
        return Ok(());
    }
    refuse("node labels are off; set yarn.node-labels.enabled and restart")
}

fn existing(model: &Model, label: &str) -> Result<PartitionKey, Refusal> {
    match model.cluster.partition_named(label) {
        Some(key) if key != PartitionKey::DEFAULT => Ok(key),
        _ => refuse(format!(
            "the cluster has no label {label:?}; `yarn rmadmin -addToClusterNodeLabels` adds one"
        )),
    }
}

pub fn add(model: &mut Model, labels: &[Label]) -> Result<(), Refusal> {
    require_enabled(model)?;
    for Label { name, exclusive } in labels {
        Label::check_name(name).or_else(refuse)?;
        if model
            .cluster
            .partition_named(name)
            .is_some_and(|key| model.cluster[key].shared == *exclusive)
        {
            return refuse(format!(
                "the label {name} exists, and its exclusivity cannot change; remove it first"
            ));
        }
    }
    model.add_labels(labels);
    Ok(())
}

pub fn remove(model: &mut Model, labels: &[String]) -> Result<(), Refusal> {
    require_enabled(model)?;
    let removed: Vec<_> =
        labels.iter().map(|label| existing(model, label)).collect::<Result<_, _>>()?;
    for queue in &model.settings.queues.queues {
        let is_listed =
            |label: &&String| queue.labels.as_ref().is_some_and(|own| own.contains(*label));
        if let Some(label) = labels.iter().find(is_listed) {
            return refuse(format!(
                "queue {} lists {label} in its accessible-node-labels; take it out there first",
                queue.path
            ));
        }
    }
    model.remove_labels(&removed);
    Ok(())
}

/// Port 0 stands for every node of a host, and `None` takes the label off.
pub fn assign(
    model: &mut Model,
    nodes: &[(NodeId, Option<String>)],
    known_only: bool,
) -> Result<(), Refusal> {
    require_enabled(model)?;
    if model.settings.nodes_report_labels {
        return refuse(
            "nodes report their own labels here (yarn.node-labels.configuration-type); change them on the node",
        );
    }
    let mut assigned = Vec::new();
    for (id, label) in nodes {
        let is_known_host = id.port == 0 && model.cluster.find_host(&id.host).is_some();
        if known_only && !is_known_host && model.cluster.find(id).is_none() {
            return refuse(format!("no node {id} has registered"));
        }
        let partition = match label {
            Some(label) => existing(model, label)?,
            None => PartitionKey::DEFAULT,
        };
        assigned.push((id.clone(), partition));
    }
    model.label_nodes(assigned);
    Ok(())
}

/// A label that the cluster lacks is refused, but takes effect if it is added later.
pub fn report(model: &mut Model, node: &NodeId, labels: &[String]) -> Result<(), Refusal> {
    require_enabled(model)?;
    if !model.settings.nodes_report_labels {
        return refuse(
            "admins set the labels here; to let nodes, set yarn.node-labels.configuration-type to distributed",
        );
    }
    match labels {
        [] => model.report_label(node, ""),
        [label] => {
            Label::check_name(label).or_else(refuse)?;
            model.report_label(node, label);
            existing(model, label)?;
        }
        _ => return refuse(format!("{node} reports several labels; a node has at most one")),
    }
    Ok(())
}
