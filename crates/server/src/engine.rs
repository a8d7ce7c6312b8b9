//! The one task that owns the core.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use raddle_core::{Core, Effect, Refusal, RefusalKind};
use raddle_types::{AppId, Time, text};
use raddle_wire::{Exception, RemoteError};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::journal::{Changes, Progress};
use crate::{Rm, launcher};

/// The seats in each [`Inbox`], which is also the most of its calls that the core takes in one turn.
const SEATS: [usize; 3] = [1024, 16, 256];
/// An AM's call can be a hundred times the work of a heartbeat, and must not keep nodes waiting.
/// Once AMs have had this much of a turn, the thread goes to read what else has arrived.
const MASTERS_SHARE: Duration = Duration::from_micros(500);
/// Even an idle core takes two turns a second, so a longer gap means that it was not running.
const PAUSE: Duration = Duration::from_millis(1500);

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
    /// How many callers wait for a seat in each.
    standing: [AtomicUsize; 3],
    progress: watch::Receiver<Progress>,
}

/// A place in an inbox. A call that gets one before it is decoded takes little memory as it waits.
pub struct Seat<'a> {
    engine: &'a Engine,
    permit: mpsc::Permit<'a, Job>,
}

struct Standing<'a>(&'a AtomicUsize);

impl Drop for Standing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A job's result, once what it may reveal is stored or has failed to be.
pub struct Settled<T> {
    pub value: T,
    /// Why it is not stored.
    pub trouble: Option<String>,
}

fn stopping() -> RemoteError {
    Exception::Retriable.with("the ResourceManager is stopping")
}

fn refused(Refusal { kind, message }: Refusal) -> RemoteError {
    exception(kind).with(message)
}

impl Engine {
    pub fn new(
        clock: Clock,
        progress: watch::Receiver<Progress>,
    ) -> (Self, [mpsc::Receiver<Job>; 3]) {
        let [(a, from_a), (b, from_b), (c, from_c)] = SEATS.map(mpsc::channel);
        let standing = Default::default();
        (Self { clock, inboxes: [a, b, c], standing, progress }, [from_a, from_b, from_c])
    }

    /// How many calls wait in each inbox.
    pub fn waiting(&self) -> [usize; 3] {
        std::array::from_fn(|at| {
            SEATS[at] - self.inboxes[at].capacity() + self.standing[at].load(Relaxed)
        })
    }

    /// Callers are seated in the order they came.
    pub async fn seat(&self, inbox: Inbox) -> Result<Seat<'_>, RemoteError> {
        let standing = Standing(&self.standing[inbox as usize]);
        standing.0.fetch_add(1, Relaxed);
        let permit = self.inboxes[inbox as usize].reserve().await.map_err(|_| stopping())?;
        Ok(Seat { engine: self, permit })
    }

    /// Or is very slow.
    pub fn store_is_failing(&self) -> bool {
        self.progress.borrow().trouble.is_some()
    }

    /// Runs `job` on the core, and waits for no write.
    pub async fn run<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> T + Send + 'static,
    ) -> Result<T, RemoteError> {
        self.seat(inbox).await?.run(job).await
    }

    /// Runs `job`, then waits for the unsaved changes of one application, or with `None` for all.
    pub async fn settle<T: Send + 'static>(
        &self,
        inbox: Inbox,
        app: Option<AppId>,
        job: impl FnOnce(&mut Core, Time) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Settled<T>, RemoteError> {
        self.seat(inbox).await?.settle(app, job).await
    }

    /// Runs `job` on the core, with the time. Clients see only what is stored, unless the store
    /// is failing, when an operator needs to see all the more.
    pub async fn ask<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> T + Send + 'static,
    ) -> Result<T, RemoteError> {
        match inbox {
            Inbox::Nodes | Inbox::Masters => self.run(inbox, job).await,
            Inbox::Clients => {
                Ok(self.settle(inbox, None, |core, now| Ok(job(core, now))).await?.value)
            }
        }
    }

    /// Like [`Self::ask`], for a job that the core may refuse.
    pub async fn try_ask<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, RemoteError> {
        self.ask(inbox, job).await?.map_err(refused)
    }

    /// For a client's or an admin's change, which is acknowledged only once it is stored.
    pub async fn commit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Core, Time) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, RemoteError> {
        match self.settle(Inbox::Clients, None, job).await? {
            Settled { value, trouble: None } => Ok(value),
            Settled { trouble: Some(cause), .. } => Err(Exception::Yarn.with(format!(
                "this is in force, but a restart would undo it until it is stored: {cause}"
            ))),
        }
    }
}

// These are not `async`, so that the job is in the inbox and not also in the caller's future.
impl Seat<'_> {
    /// As [`Engine::run`].
    pub fn run<T: Send + 'static, F: FnOnce(&mut Core, Time) -> T + Send + 'static>(
        self,
        job: F,
    ) -> impl Future<Output = Result<T, RemoteError>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        // If the core is gone, so is the job, and with it the reply's sender.
        self.permit.send(Box::new(move |core, now| drop(reply.send(job(core, now)))));
        async { answer.await.map_err(|_| stopping()) }
    }

    /// As [`Engine::settle`].
    pub fn settle<T: Send + 'static>(
        self,
        app: Option<AppId>,
        job: impl FnOnce(&mut Core, Time) -> Result<T, Refusal> + Send + 'static,
    ) -> impl Future<Output = Result<Settled<T>, RemoteError>> {
        let engine = self.engine;
        let answer = self.run(move |core, now| (job(core, now), core.unsaved(app)));
        async move {
            let (result, unsaved) = answer.await?;
            let mut trouble = None;
            if let Some(batch) = unsaved {
                let mut progress = engine.progress.clone();
                let is_over = |at: &Progress| at.stored >= batch || at.trouble.is_some();
                let reached = progress.wait_for(is_over).await.map_err(|_| stopping())?;
                trouble = reached.trouble.clone().filter(|_| reached.stored < batch);
            }
            Ok(Settled { value: result.map_err(refused)?, trouble })
        }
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

pub async fn run(
    mut core: Core,
    mut inboxes: [mpsc::Receiver<Job>; 3],
    writer: mpsc::UnboundedSender<Changes>,
    rm: Arc<Rm>,
) {
    let clock = rm.engine.clock;
    core.open_ledger(rm.settings.audit.containers);
    let mut launches = JoinSet::new();
    let mut tick = std::pin::pin!(sleep_until(clock.at));
    let mut last_turn = clock.now();
    loop {
        let [nodes, masters, clients] = &mut inboxes;
        let [node, master, client] = tokio::select! {
            biased;
            job = nodes.recv() => [job, None, None],
            job = masters.recv() => [None, job, None],
            job = clients.recv() => [None, None, job],
            () = &mut tick => [None, None, None],
        };
        let started = Instant::now();
        let now = clock.now();
        let gap = now - std::mem::replace(&mut last_turn, now);
        if gap > PAUSE {
            core.on_pause(gap, now);
        }
        let mut serve = |job: Job| {
            job(&mut core, now);
            carry_out(&mut core, &rm, &mut launches);
        };
        seated(node, nodes).for_each(&mut serve);
        let enough = Instant::now() + MASTERS_SHARE;
        let had_enough = seated(master, masters).any(|job| {
            serve(job);
            Instant::now() >= enough
        });
        seated(client, clients).for_each(&mut serve);
        core.on_tick(now);
        let next = if core.schedule(now) { clock.at } else { clock.instant(core.next_tick()) };
        carry_out(&mut core, &rm, &mut launches);
        if let Some(changes) = core.take_changes(now) {
            let _ = writer.send(changes);
        }
        crate::latency::SCHEDULER_STEP.observe(started.elapsed().as_secs_f64());
        if next != tick.deadline() {
            tick.as_mut().reset(next);
        }
        while launches.try_join_next().is_some() {}
        if had_enough || next == clock.at {
            // Callers answered or not yet read may wait for this very thread, and more work is due.
            tokio::task::yield_now().await;
        }
    }
}

fn seated(first: Option<Job>, inbox: &mut mpsc::Receiver<Job>) -> impl Iterator<Item = Job> {
    let seats = inbox.max_capacity();
    first.into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())).take(seats)
}

fn carry_out(core: &mut Core, rm: &Arc<Rm>, launches: &mut JoinSet<()>) {
    while let Some(entry) = core.poll_ledger() {
        crate::audit::record(&rm.settings, entry);
    }
    while let Some(effect) = core.poll_effect() {
        match effect {
            // A task each, so that launches hanging on a dead host delay no other.
            Effect::Launch(launch) => {
                launches.spawn(rm.lease.clone().covering(launcher::launch(rm.clone(), launch)));
            }
            Effect::StopMaster { container, node, address, user } => {
                let stop = launcher::stop(rm.clone(), container, node, address, user);
                launches.spawn(rm.lease.clone().covering(stop));
            }
            Effect::AttemptStarted(attempt) => rm.keys.admit(attempt),
            Effect::AttemptEnded(attempt) => rm.keys.revoke(attempt),
            Effect::Info(line) => tracing::info!("{}", text::printable(&line)),
            Effect::Warning(line) => tracing::warn!("{}", text::printable(&line)),
        }
    }
}
