//! The right to act as the active ResourceManager, which runs out by itself.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const OVER: u64 = 0;
const NEVER: u64 = u64::MAX;

/// A process that was frozen learns from ZooKeeper only after a while that it has been replaced. It learns from its own
/// clock at once. A lease that has once been seen to be over stays so.
#[derive(Clone)]
pub struct Lease(Arc<AtomicU64>);

/// Milliseconds since boot. Unlike `Instant`, it counts the time for which the machine was suspended.
#[derive(Clone, Copy)]
pub(crate) struct Uptime(u64);

impl Uptime {
    pub(crate) fn now() -> Uptime {
        let time = clock_gettime(ClockId::Boottime);
        Uptime(time.tv_sec.unsigned_abs() * 1000 + time.tv_nsec.unsigned_abs() / 1_000_000)
    }

    pub(crate) fn plus(self, span: Duration) -> Uptime {
        Uptime(self.0 + span.as_millis() as u64)
    }
}

impl Lease {
    /// For a ResourceManager that has no rival.
    pub fn unlimited() -> Lease {
        Lease::until(Uptime(NEVER))
    }

    pub(crate) fn until(end: Uptime) -> Lease {
        Lease(Arc::new(AtomicU64::new(end.0)))
    }

    pub fn holds(&self) -> bool {
        loop {
            let end = self.0.load(SeqCst);
            if end == NEVER || Uptime::now().0 < end {
                return true;
            }
            // Fails only if the lease was extended just now.
            if self.0.compare_exchange(end, OVER, SeqCst, SeqCst).is_ok() {
                return false;
            }
        }
    }

    pub(crate) fn extend(&self, to: Uptime) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |end| (end != OVER).then_some(end.max(to.0)));
    }

    pub fn give_up(&self) {
        self.0.store(OVER, SeqCst);
    }

    /// Runs `work`, which takes no further step once the lease is over. It then never returns.
    pub async fn covering(self, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        poll_fn(|context| if self.holds() { work.as_mut().poll(context) } else { Poll::Pending })
            .await;
    }

    /// Returns when the lease has run out.
    pub(crate) async fn ran_out(&self) {
        while self.holds() {
            let left = self.0.load(SeqCst).saturating_sub(Uptime::now().0);
            // In short steps, since Tokio's clock stands still while the machine is suspended.
            tokio::time::sleep(Duration::from_millis(left.min(500))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_that_was_seen_to_be_over_cannot_be_extended() {
        let later = Uptime::now().plus(Duration::from_secs(3600));
        let (seen, unseen) = (Lease::until(Uptime::now()), Lease::until(Uptime::now()));
        assert!(!seen.holds());
        seen.extend(later);
        unseen.extend(later);
        assert_eq!((seen.holds(), unseen.holds()), (false, true));
    }

    #[tokio::test]
    async fn covered_work_takes_no_step_after_the_end() {
        let (lease, mut steps) = (Lease::unlimited(), 0);
        let work = async {
            steps += 1;
            lease.give_up();
            tokio::task::yield_now().await;
            steps += 1;
        };
        let mut covered = Box::pin(lease.clone().covering(work));
        for _ in 0..3 {
            assert!(futures_util::FutureExt::now_or_never(&mut covered).is_none());
        }
        drop(covered);
        assert_eq!(steps, 1);
    }
}
