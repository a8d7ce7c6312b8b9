//! Queues: what each is guaranteed, uses and waits for, in each partition.

use std::cmp::Reverse;

use askama::Template;
use raddle_server::api;
use raddle_types::{Resource, text};
use raddle_view::{PartitionRow, QueueRow, QueueState};

use super::frame::{Frame, Section, Shown, Visit};
use super::hosts::partition_name;
use super::words;

const USERS_NAMED: usize = 3;
const DEEPEST_INDENT: usize = 6;

#[derive(Template)]
#[template(path = "queues.html")]
struct Queues {
    frame: Frame,
    /// What the scheduler calls the part that is a queue's own.
    own_part: &'static str,
    partitions: Vec<Partition>,
}

struct Partition {
    name: String,
    summary: String,
    queues: Vec<QueueLine>,
}

struct QueueLine {
    name: String,
    path: String,
    depth: usize,
    /// Empty while it takes applications.
    state: &'static str,
    guaranteed: Amount,
    maximum: Amount,
    used: Amount,
    pending: Amount,
    running: usize,
    waiting: usize,
    /// For a leaf in use: its AMs' share, and who uses it most.
    note: String,
}

struct Amount {
    memory: String,
    vcores: String,
    /// Of the partition's memory.
    percent: f32,
    is_zero: bool,
}

pub async fn page(visit: Visit) -> Shown {
    let all = visit.rm.queues().await.map_err(|denial| visit.failure(denial))?;
    visit
        .show(move |visit| {
            let partition = |partition: &PartitionRow| Partition {
                name: partition_name(&partition.label).into(),
                summary: format!(
                    "{} and {} on {}{}",
                    words::memory(partition.capacity.memory_mb),
                    words::count(partition.capacity.vcores, "vcore"),
                    words::count(partition.nodes, "node"),
                    if partition.exclusive || partition.label.is_empty() {
                        ""
                    } else {
                        ", shared when idle"
                    },
                ),
                queues: all.rows.iter().filter_map(|queue| line(queue, partition)).collect(),
            };
            Queues {
                frame: visit.frame(Section::Queues, "Queues"),
                own_part: if all.rows.iter().any(|it| it.settings.fair.is_some()) {
                    "Fair share"
                } else {
                    "Guaranteed"
                },
                partitions: all.partitions.iter().map(partition).collect(),
            }
        })
        .await
}

/// `None` if the queue has nothing to do with the partition.
fn line(queue: &QueueRow, partition: &PartitionRow) -> Option<QueueLine> {
    let index = queue.partitions.iter().position(|share| share.label == partition.label)?;
    let share = &queue.partitions[index];
    let is_idle = share.containers == 0 && share.pending_containers == 0;
    if !partition.label.is_empty() && is_idle && share.absolute.guaranteed == 0.0 {
        return None;
    }
    let amount = |size: Resource| Amount {
        memory: words::memory(size.memory_mb),
        vcores: words::count(size.vcores, "vcore"),
        percent: words::percent(size.memory_mb, partition.capacity.memory_mb),
        is_zero: size == Resource::ZERO,
    };
    let path = &queue.settings.path;
    Some(QueueLine {
        name: queue.settings.name().into(),
        path: path.clone(),
        depth: path.matches('.').count().min(DEEPEST_INDENT),
        state: if queue.state == QueueState::Running { "" } else { api::queue_state(queue.state) },
        guaranteed: amount(share.guaranteed),
        maximum: amount(share.maximum),
        used: amount(share.used),
        pending: amount(share.pending),
        running: queue.running_apps,
        waiting: queue.pending_apps,
        note: note(queue, index).unwrap_or_default(),
    })
}

fn note(queue: &QueueRow, partition: usize) -> Option<String> {
    let leaf = queue.leaf.as_ref()?;
    let ams = leaf.ams.get(partition)?;
    let held = leaf
        .users
        .iter()
        .filter_map(|user| Some((user.usage.get(partition)?.used.memory_mb, &user.name)));
    let mut users = Vec::from_iter(held.filter(|&(mb, _)| mb > 0));
    users.sort_by_key(|&(mb, name)| (Reverse(mb), name));
    let named = users.iter().map(|&(mb, name)| format!("{name} ({})", words::memory(mb)));
    let [held, limit] = [ams.held, ams.limit].map(|size| words::memory(size.memory_mb));
    (!users.is_empty()).then(|| {
        format!("Used by {}. AMs hold {held} of {limit}.", text::some_of(named, USERS_NAMED))
    })
}
