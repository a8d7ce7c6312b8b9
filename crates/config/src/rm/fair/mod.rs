//! The queue tree, from the Fair Scheduler's keys and its allocation file.

mod element;
mod queues;
mod rules;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use raddle_types::{ExtraResource, FairScheduler, Preemption, QueueTree};

use self::element::{Element, Section};
use self::queues::Walk;
use super::scheduling::share;
use crate::Reader;

pub(super) const PREFIX: &str = "yarn.scheduler.fair.";
pub(super) const SCHEDULER_KEY: &str = "yarn.resourcemanager.scheduler.class";
pub(super) const CLASS: &str =
    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
pub(super) const FILE: &str = "fair-scheduler.xml";
const FILE_KEY: &str = "yarn.scheduler.fair.allocation.file";

pub(super) fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

pub(super) fn is_chosen(reader: &mut Reader<'_>) -> bool {
    reader.string(SCHEDULER_KEY).is_some_and(|class| class.eq_ignore_ascii_case(CLASS))
}

/// Where it is or would be. Hadoop looks for a relative path on its class path, which starts with the
/// configuration folder.
pub(super) fn allocation_file(reader: &mut Reader<'_>) -> Option<PathBuf> {
    let name = reader.string(FILE_KEY).unwrap_or(FILE.into());
    let path = ["file://", "file:"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(&name);
    if Path::new(path).is_absolute() {
        Some(path.into())
    } else if name.contains(":/") {
        reader.error(
            FILE_KEY,
            "is not a local file; copy it to every ResourceManager, and name the copy",
        );
        None
    } else {
        reader.configuration().beside(&name)
    }
}

/// As in Hadoop, only a file that is named by its full path must be there.
fn read_file(reader: &mut Reader<'_>) -> Option<Element> {
    let is_required =
        reader.string(FILE_KEY).is_some_and(|name| name.starts_with('/') || name.contains(':'));
    let path = allocation_file(reader);
    if !is_required && !path.as_ref().is_some_and(|path| path.exists()) {
        let message = "there is no allocation file in the configuration folder, so no queue is declared \
                       and no limit holds; add one, or give its full path";
        reader.warn(FILE_KEY, message);
        return None;
    }
    Element::from_file(&path?).map_err(|fault| reader.report(fault)).ok()
}

/// Reads as much of the tree as makes sense, so that `raddle check` can show it beside its faults.
pub(super) fn read(reader: &mut Reader<'_>, extras: &[ExtraResource]) -> QueueTree {
    let file = read_file(reader);
    let mut top = Section::new("", file.as_ref().as_slice());
    let mut walk = Walk::new(reader, extras, &mut top);
    walk.visit_root(&mut top);
    let queues = walk.queues;

    let (mut limits, mut user_limit_names) = (BTreeMap::new(), BTreeMap::new());
    for element in top.all(&["user"]) {
        let user = element.attribute("name").unwrap_or_default();
        let mut section = Section::new(&format!("user {user}"), &[element]);
        if let Some(limit) = section.value(reader, &["maxRunningApps"], values::count) {
            limits.insert(user.into(), limit.value);
            user_limit_names.insert(user.into(), limit.name);
        }
        section.report_unknown(reader);
    }
    let for_others = top.value(reader, &["userMaxAppsDefault"], values::count);
    let (for_others, default_user_limit_name) =
        for_others.map_or((usize::MAX, String::new()), |it| (it.value, it.name));
    let policy = top.one(reader, &["queuePlacementPolicy"]);
    let placement = rules::read(reader, policy);
    top.report_unknown(reader);
    let preempts_above =
        share(reader, &key("preemption.cluster-utilization-threshold")).unwrap_or(0.8);
    QueueTree {
        queues,
        placement,
        max_apps: usize::MAX,
        user_parallel_apps: (for_others, limits),
        preemption: preemption(reader),
        fair: Some(FairScheduler {
            has_file: file.is_some(),
            preempts_above,
            user_limit_names,
            default_user_limit_name,
        }),
    }
}

fn preemption(reader: &mut Reader<'_>) -> Option<Preemption> {
    let default = Preemption::default();
    let wait = reader.int_in(&key("waitTimeBeforeKill"), 0..=i32::MAX as u64);
    reader.bool(&key("preemption"), false).then_some(Preemption {
        wait: wait.map_or(default.wait, Duration::from_millis),
        interval: Duration::from_secs(1),
        dead_zone: 0.0,
        ..default
    })
}

/// How long a request waits for its hosts, and for its racks. A threshold is a part of all nodes'
/// heartbeats, and so of one interval.
pub(super) fn locality_waits(reader: &mut Reader<'_>, interval: Duration) -> [Duration; 2] {
    let thresholds =
        ["node", "rack"].map(|it| reader.float(&key(&format!("locality.threshold.{it}"))));
    let delays = ["node", "rack"].map(|it| reader.int(&key(&format!("locality-delay-{it}-ms"))));
    let waits = match reader.bool(&key("continuous-scheduling-enabled"), false) {
        true => delays.map(|delay| Some(Duration::from_millis(delay?.try_into().ok()?))),
        false => {
            thresholds.map(|part| Some(interval.mul_f64(part.filter(|&it| it >= 0.0)?.min(1.0))))
        }
    };
    match waits {
        [Some(host), Some(rack)] => [host, rack],
        _ => [Duration::ZERO; 2],
    }
}
