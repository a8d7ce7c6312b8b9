//! The ResourceManager as a deterministic state machine. It has no clock, threads, files or
//! sockets, so any run can be replayed.

mod app;
mod audit;
mod cluster;
mod constraints;
mod container;
mod explain;
mod forget;
mod handlers;
pub mod health;
mod keys;
mod ledger;
mod lifecycle;
mod queues;
mod refusal;
pub mod rows;
mod schedule;
mod settings;
mod sparse;
mod standings;
mod stored;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod views;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use raddle_types::{AppId, AttemptId, ContainerId, NodeId, Time};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use app::attempt::{Attempt, AttemptState, LaunchFault, Registration};
pub use app::logs::LogStatus;
pub use app::past::{LogSite, Stay, Stays};
pub use app::submission::{Opaque, Submission};
pub use app::{App, AppState, FinalStatus};
pub use cluster::host_rules::HostRules;
pub use cluster::node::{NodeReport, NodeState, Orders, Utilization, Vitals};
pub use constraints::{
    ConstrainedAsk, Constraint, Delay, Handler, Namespace, Scope, Tags, attributes,
};
pub use container::{Completion, Container, Grant, Shape, Signal};
pub use explain::{AttemptStory, Detail};
pub use handlers::admin::Decommission;
pub use handlers::ask_limits::AskLimits;
pub use handlers::master::{Allocation, Demand, Welcome};
pub use handlers::node::{ContainerNews, Enrolment, Heartbeat, HeartbeatReply, NodeRefusal};
pub use handlers::returning::Origin;
pub use keys::{HostKey, PartitionKey, QueueKey, UserKey};
pub use ledger::LedgerEntry;
pub use queues::Tally;
pub use queues::access::{Access, Acl, Identity};
pub use queues::report::{PartitionReport, QueueReport, QueueState};
pub use queues::settings::{
    Ceiling, Guarantee, Mapping, Ordering, QueueSettings, QueueTree, Share, Who,
};
pub use refusal::{Refusal, RefusalKind};
pub use schedule::asks::{ANYWHERE, AskKey, AskRow};
pub use settings::{Avoidance, HealthMode, Label, NodeRemoval, Settings, Sizes};
pub use stored::recover::Damaged;
pub use stored::{Batch, Change, encode};

/// All that the ResourceManager knows.
///
/// Feed it events through the `on_*` methods, each with the current time. After any number of
/// them, call [`schedule`](Self::schedule) until it returns false, and carry out everything from
/// [`poll_effect`](Self::poll_effect). Call [`on_tick`](Self::on_tick) by
/// [`next_tick`](Self::next_tick). If it was made by [`recover`](Self::recover), also store what
/// [`take_changes`](Self::take_changes) gives, and hold back replies as [`unsaved`](Self::unsaved) says.
pub struct Core {
    settings: Settings,
    /// Also the first half of every application id issued.
    started: Time,
    /// How many runs there have been before this one. It keeps container ids from repeating.
    epoch: u32,
    journal: stored::Journal,
    hold: Option<handlers::returning::Hold>,
    last_app_number: i32,
    cluster: cluster::Cluster,
    host_rules: HostRules,
    users: keys::Table<UserKey, Arc<str>>,
    apps: FxHashMap<AppId, Box<App>>,
    live_apps: BTreeSet<AppId>,
    /// Oldest first.
    ended_apps: VecDeque<AppId>,
    /// Dense, since half of a plain hash table is empty, and it is there twice while it grows.
    containers: IndexMap<ContainerId, Container, FxBuildHasher>,
    tags: constraints::tags::TagBook,
    queues: queues::Queues,
    lines: schedule::lines::Lines,
    reservations: BTreeMap<keys::NodeKey, schedule::reservations::Reservation>,
    /// Where the next search for room starts, so that work spreads over equal nodes.
    next_node: keys::NodeKey,
    health: health::Health,
    /// The hosts on probation for anyone, each with the container now testing it.
    trials: BTreeMap<HostKey, Option<ContainerId>>,
    /// Hosts that AMs stay off for a few seconds, and until when.
    resting: BTreeMap<HostKey, Time>,
    last_pass: forget::LastPass,
    next_sweep: Time,
    next_container_sweep: Time,
    effects: VecDeque<Effect>,
    ledger: ledger::Ledger,
}

/// Something for the world outside to do.
pub enum Effect {
    /// Start an AM, then report with [`Core::on_launch_result`].
    Launch(Launch),
    /// Stop an AM now; its node would hear of it only at its next heartbeat.
    StopMaster {
        container: ContainerId,
        node: NodeId,
        address: Option<Arc<str>>,
        user: Arc<str>,
    },
    /// From now until `AttemptEnded`, this attempt's AMRM token is good.
    AttemptStarted(AttemptId),
    AttemptEnded(AttemptId),
    /// A line for the operator's log. It may hold users' text.
    Info(String),
    Warning(String),
}

pub struct Launch {
    pub grant: Grant,
    /// As [`Core::last_address`] gives it.
    pub address: Option<Arc<str>>,
    pub user: Arc<str>,
    pub submitted: Time,
    pub context: Opaque,
    pub log_aggregation: Option<Opaque>,
}

impl Core {
    pub fn new(settings: Settings, host_rules: HostRules, now: Time) -> Self {
        let mut cluster = cluster::Cluster::new(settings.sizes);
        settings.labels.iter().for_each(|label| cluster.add_label(label));
        let mut queues = queues::Queues::default();
        queues.configure(&settings.queues, &cluster);
        Self {
            started: now,
            epoch: 0,
            journal: stored::Journal::default(),
            hold: None,
            last_app_number: 0,
            cluster,
            host_rules,
            users: keys::Table::default(),
            apps: FxHashMap::default(),
            live_apps: BTreeSet::new(),
            ended_apps: VecDeque::new(),
            containers: IndexMap::default(),
            tags: Default::default(),
            queues,
            reservations: BTreeMap::new(),
            lines: schedule::lines::Lines::default(),
            next_node: keys::NodeKey(0),
            health: health::Health::new(settings.health.clone()),
            trials: BTreeMap::new(),
            resting: BTreeMap::new(),
            last_pass: forget::LastPass::default(),
            next_sweep: now,
            next_container_sweep: now,
            effects: VecDeque::new(),
            ledger: ledger::Ledger::default(),
            settings,
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn info(&mut self, line: String) {
        self.effects.push_back(Effect::Info(line));
    }

    fn warn(&mut self, line: String) {
        self.effects.push_back(Effect::Warning(line));
    }
}
