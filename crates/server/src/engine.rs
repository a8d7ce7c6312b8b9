//! The one task that owns the core.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use raddle_core::{Core, Effect, Refusal, RefusalKind};
use raddle_types::{Time, text};
use raddle_wire::{Exception, RemoteError};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::{Rm, launcher};

/// Calls waiting in one inbox. Beyond this, callers wait their turn on their own connection.
const INBOX_SIZE: usize = 4096;
/// Calls taken from one inbox before the next gets its turn.
const BATCH: usize = 256;

/// Wall time as it was at the start, advanced steadily, so that setting the clock expires no one.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Time,
    at: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: SystemTime::now().into(), at: Instant::now() }
    }

    pub fn started(self) -> Time {
        self.started
    }

    pub fn now(self) -> Time {
        self.started + self.at.elapsed()
    }

    /// How far the wall clock has since been set ahead, or the machine slept, in milliseconds.
    /// Whole seconds, so that asking twice gives the same answer.
    pub fn skew(self) -> i64 {
        (Time::from(SystemTime::now()).0 - self.now().0) / 1000 * 1000
    }

    fn instant(self, time: Time) -> Instant {
        self.at + (time - self.started) + Duration::from_millis(1)
    }
}

/// Each kind of caller has its own inbox, so that a flood of one kind delays no other.
#[derive(Clone, Copy)]
pub enum Inbox {
    Nodes,
    Masters,
    Clients,
}

type Job = Box<dyn FnOnce(&mut Core, Time) + Send>;

pub struct Engine {
    pub clock: Clock,
    inboxes: [mpsc::Sender<Job>; 3],
}

impl Engine {
    pub fn new(clock: Clock) -> (Self, [mpsc::Receiver<Job>; 3]) {
        let [(a, from_a), (b, from_b), (c, from_c)] = [(); 3].map(|()| mpsc::channel(INBOX_SIZE));
        (Self { clock, inboxes: [a, b, c] }, [from_a, from_b, from_c])
    }

    /// Runs `job` on the core, with the time.
    pub async fn ask<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> T + Send + 'static,
    ) -> Result<T, RemoteError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |core, now| drop(reply.send(job(core, now))));
        // If the core is gone, so is the job, and with it the reply's sender.
        let _ = self.inboxes[inbox as usize].send(job).await;
        answer.await.map_err(|_| Exception::Retriable.with("the ResourceManager is stopping"))
    }

    /// Like [`Self::ask`], for a job that the core may refuse.
    pub async fn try_ask<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, RemoteError> {
        self.ask(inbox, job)
            .await?
            .map_err(|Refusal { kind, message }| exception(kind).with(message))
    }
}

fn exception(kind: RefusalKind) -> Exception {
    match kind {
        RefusalKind::UnknownApp => Exception::ApplicationNotFound,
        RefusalKind::UnknownAttempt => Exception::AttemptNotFound,
        RefusalKind::UnknownContainer => Exception::ContainerNotFound,
        RefusalKind::NotRegistered => Exception::MasterNotRegistered,
        RefusalKind::OutOfTurn => Exception::InvalidMasterRequest,
        RefusalKind::BadSize => Exception::InvalidResourceRequest,
        RefusalKind::BadLabel => Exception::InvalidLabelRequest,
        RefusalKind::BadBlacklist => Exception::InvalidBlacklistRequest,
        RefusalKind::BadRelease => Exception::InvalidRelease,
        RefusalKind::Other => Exception::Yarn,
    }
}

pub async fn run(mut core: Core, mut inboxes: [mpsc::Receiver<Job>; 3], rm: Arc<Rm>) {
    let clock = rm.engine.clock;
    let mut launches = JoinSet::new();
    let mut tick = std::pin::pin!(sleep_until(clock.at));
    loop {
        let [nodes, masters, clients] = &mut inboxes;
        let first = tokio::select! {
            biased;
            job = nodes.recv() => job,
            job = masters.recv() => job,
            job = clients.recv() => job,
            () = &mut tick => None,
        };
        let now = clock.now();
        let queued = inboxes
            .iter_mut()
            .flat_map(|inbox| std::iter::from_fn(|| inbox.try_recv().ok()).take(BATCH));
        for job in first.into_iter().chain(queued) {
            job(&mut core, now);
            carry_out(&mut core, &rm, &mut launches);
        }
        core.on_tick(now);
        let next = if core.schedule(now) { clock.at } else { clock.instant(core.next_tick()) };
        carry_out(&mut core, &rm, &mut launches);
        if next != tick.deadline() {
            tick.as_mut().reset(next);
        }
        while launches.try_join_next().is_some() {}
    }
}

fn carry_out(core: &mut Core, rm: &Arc<Rm>, launches: &mut JoinSet<()>) {
    while let Some(effect) = core.poll_effect() {
        match effect {
            // A task each, so that launches hanging on a dead host delay no other.
            Effect::Launch(launch) => drop(launches.spawn(launcher::launch(rm.clone(), launch))),
            Effect::StopMaster { container, node, user } => {
                launches.spawn(launcher::stop(rm.clone(), container, node, user));
            }
            Effect::AttemptStarted(attempt) => rm.keys.admit(attempt),
            Effect::AttemptEnded(attempt) => rm.keys.revoke(attempt),
            Effect::Info(line) => tracing::info!("{}", text::printable(&line)),
            Effect::Warning(line) => tracing::warn!("{}", text::printable(&line)),
        }
    }
}
