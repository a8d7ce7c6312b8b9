//! The way to the one task that owns the core.

mod clock;
mod snapshots;
mod table;

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use raddle_core::{Batch, Core, Refusal, RefusalKind, Reply, StoreProgress, View};
use raddle_types::Time;
use raddle_wire::{Exception, RemoteError};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::clock::Clock;
pub use self::snapshots::Apps;
use self::snapshots::Snapshots;

/// How many calls each [`Inbox`] holds, which is also the most that the core takes in one turn.
const SLOTS: [usize; 3] = [1024, 16, 256];

/// Each kind of caller has its own inbox, so that a flood of one kind delays no other.
#[derive(Clone, Copy)]
pub enum Inbox {
    Nodes,
    Ams,
    Clients,
}

/// A job's result. Its type is erased on the way, so that the way is compiled only once.
type Value = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(&mut Core, Time) -> Value + Send>;

fn erase<T: Send + 'static>(job: impl FnOnce(&mut Core, Time) -> T + Send + 'static) -> Work {
    Box::new(move |core, now| Box::new(job(core, now)))
}

fn restore<T: 'static>(value: Value) -> T {
    *value.downcast().expect("a job returns the type that its caller expects")
}

pub struct Job {
    work: Work,
    reply: oneshot::Sender<Reply<Value>>,
}

impl Job {
    pub fn run(self, core: &mut Core, now: Time) {
        // The caller may have hung up.
        let _ = self.reply.send(core.serve(|core| (self.work)(core, now)));
    }
}

pub struct Engine {
    pub clock: Clock,
    inboxes: [mpsc::Sender<Job>; 3],
    /// How many callers wait for a slot in each inbox.
    waiters: [AtomicUsize; 3],
    progress: watch::Receiver<StoreProgress>,
    snapshots: Snapshots,
}

/// A place in an inbox. A call that gets one before it is decoded takes little memory as it waits.
pub struct InboxSlot<'a> {
    engine: &'a Engine,
    permit: mpsc::Permit<'a, Job>,
}

struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A job's result, once what it reveals is stored or has failed to be.
pub struct Settled<T> {
    pub value: T,
    /// Why it is not stored.
    pub trouble: Option<String>,
}

impl<T: 'static> Settled<T> {
    fn restore(erased: Result<Settled<Value>, RemoteError>) -> Result<Self, RemoteError> {
        erased.map(|Settled { value, trouble }| Self { value: restore(value), trouble })
    }
}

impl<T> Settled<Result<T, Refusal>> {
    /// For a client's or an admin's change, which is acknowledged only if it is stored.
    pub fn committed(self) -> Result<T, RemoteError> {
        let value = self.value.map_err(refused)?;
        match self.trouble {
            None => Ok(value),
            Some(cause) => Err(Exception::Yarn.with(format!(
                "this is in force, but a restart would undo it until it is stored: {cause}"
            ))),
        }
    }
}

fn stopping() -> RemoteError {
    Exception::Retriable.with("the ResourceManager is stopping")
}

impl Engine {
    pub fn new(
        clock: Clock,
        progress: watch::Receiver<StoreProgress>,
    ) -> (Self, [mpsc::Receiver<Job>; 3]) {
        let [(a, from_a), (b, from_b), (c, from_c)] = SLOTS.map(mpsc::channel);
        let (waiters, snapshots) = Default::default();
        (Self { clock, inboxes: [a, b, c], waiters, progress, snapshots }, [from_a, from_b, from_c])
    }

    /// How many calls wait in or for each inbox.
    pub fn waiting(&self) -> [usize; 3] {
        std::array::from_fn(|at| {
            SLOTS[at] - self.inboxes[at].capacity() + self.waiters[at].load(Relaxed)
        })
    }

    /// Whether the last write failed, or the current one is very slow.
    pub fn store_is_failing(&self) -> bool {
        self.progress.borrow().trouble.is_some()
    }

    /// Callers get their slots in the order they came.
    pub async fn slot(&self, inbox: Inbox) -> Result<InboxSlot<'_>, RemoteError> {
        let waiter = Waiter(&self.waiters[inbox as usize]);
        waiter.0.fetch_add(1, Relaxed);
        let permit = self.inboxes[inbox as usize].reserve().await.map_err(|_| stopping())?;
        Ok(InboxSlot { engine: self, permit })
    }

    /// Runs `job` on the core, and then waits for whichever write the core says that it reveals.
    pub fn call<T: Send + 'static>(
        &self,
        inbox: Inbox,
        job: impl FnOnce(&mut Core, Time) -> T + Send + 'static,
    ) -> impl Future<Output = Result<Settled<T>, RemoteError>> {
        self.call_erased(inbox, erase(job)).map(Settled::restore)
    }

    /// A client's call that changes nothing. Everyone waits for it, so it must be brief.
    pub fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(View<'_>) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T, RemoteError>> {
        let work = erase(|core, now| read(core.view(now)));
        self.call_erased(Inbox::Clients, work).map(|settled| Ok(restore(settled?.value)))
    }

    async fn call_erased(&self, inbox: Inbox, work: Work) -> Result<Settled<Value>, RemoteError> {
        let answer = self.slot(inbox).await?.send(work);
        self.settle(answer).await
    }

    async fn settle(
        &self,
        answer: oneshot::Receiver<Reply<Value>>,
    ) -> Result<Settled<Value>, RemoteError> {
        let Reply { value, after } = answer.await.map_err(|_| stopping())?;
        Ok(Settled { value, trouble: self.release(after).await? })
    }

    /// Waits until a reply may go out. Returns why it is not stored, if it is not.
    async fn release(&self, after: Option<Batch>) -> Result<Option<String>, RemoteError> {
        if after.is_none() {
            return Ok(None);
        }
        let mut progress = self.progress.clone();
        let reached = progress.wait_for(|progress| progress.release(after).is_some()).await;
        Ok(reached.map_err(|_| stopping())?.release(after).and_then(Result::err))
    }
}

// These are not `async`, so that the job is in the inbox and not also in the caller's future.
impl InboxSlot<'_> {
    /// As [`Engine::call`].
    pub fn call<T: Send + 'static>(
        self,
        job: impl FnOnce(&mut Core, Time) -> T + Send + 'static,
    ) -> impl Future<Output = Result<Settled<T>, RemoteError>> {
        let (engine, answer) = (self.engine, self.send(erase(job)));
        engine.settle(answer).map(Settled::restore)
    }

    /// If the core is gone, so is the job, and with it the reply's sender.
    fn send(self, work: Work) -> oneshot::Receiver<Reply<Value>> {
        let (reply, answer) = oneshot::channel();
        self.permit.send(Job { work, reply });
        answer
    }
}

/// The exception by which Hadoop's clients know a refusal.
pub fn refused(Refusal { kind, message }: Refusal) -> RemoteError {
    let class = match kind {
        RefusalKind::UnknownApp => Exception::ApplicationNotFound,
        RefusalKind::UnknownAttempt => Exception::AttemptNotFound,
        RefusalKind::UnknownContainer => Exception::ContainerNotFound,
        RefusalKind::NotRegistered => Exception::MasterNotRegistered,
        RefusalKind::OutOfTurn => Exception::InvalidMasterRequest,
        RefusalKind::BadSize => Exception::InvalidResourceRequest,
        RefusalKind::BadLabel => Exception::InvalidLabelRequest,
        RefusalKind::BadBlacklist => Exception::InvalidBlacklistRequest,
        RefusalKind::BadRelease => Exception::InvalidRelease,
        RefusalKind::UnknownHost | RefusalKind::Forbidden | RefusalKind::Other => Exception::Yarn,
    };
    class.with(message)
}
