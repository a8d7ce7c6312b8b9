//! The Fair Scheduler's shares: each queue gets its weight times one rate, within its minimum and
//! its maximum, and the rate is the one at which the shares add up to the parent's.

use raddle_types::{FairQueue, Ordering, PartitionKey, QueueKey, Resource};

use super::{Queue, Queues};

#[derive(Clone, Copy)]
struct Claim {
    weight: f64,
    least: u64,
    most: u64,
}

impl Queues {
    /// The current share counts only the children with applications that may run, and the steady share all.
    pub(super) fn divide_fairly(&mut self, parent: QueueKey, key: PartitionKey, whole: Resource) {
        let children = self[parent].children.clone();
        let takes_more = !self.lineage(parent).any(Queue::runs_its_most);
        let is_active = |queue: &Queue| {
            queue.activated > 0 || (queue.live > 0 && takes_more && !queue.runs_its_most())
        };
        let active = Vec::from_iter(children.iter().copied().filter(|&it| is_active(&self[it])));
        let usage = self[parent].usage(key);
        let steady = self.shares(parent, usage.steady, &children, whole);
        let current = self.shares(parent, usage.guaranteed, &active, whole);
        for (child, share) in children.into_iter().zip(steady) {
            let usage = self.table[child].usage_mut(key);
            (usage.steady, usage.guaranteed, usage.absolute.guaranteed) =
                (share, Resource::ZERO, 0.0);
        }
        for (child, share) in active.into_iter().zip(current) {
            let usage = self.table[child].usage_mut(key);
            (usage.guaranteed, usage.absolute.guaranteed) =
                super::capacities::with_part(share, whole);
        }
    }

    fn shares(
        &self,
        parent: QueueKey,
        total: Resource,
        children: &[QueueKey],
        whole: Resource,
    ) -> Vec<Resource> {
        let settings = |&child: &QueueKey| self[child].settings.fair.unwrap_or_default();
        let bounds =
            |it: FairQueue| (it.weight, it.minimum.amounts(), it.maximum_in(whole).amounts());
        let bounds = Vec::from_iter(children.iter().map(settings).map(bounds));
        let mut shares = vec![Resource::ZERO.amounts(); children.len()];
        for (at, total) in total.amounts().into_iter().enumerate() {
            let is_shared =
                self[parent].settings.ordering == Ordering::Drf && whole.amounts()[at] > 0;
            if at == 0 || is_shared {
                let claims = bounds.iter().map(|&(weight, least, most)| Claim {
                    weight,
                    least: least[at],
                    most: most[at],
                });
                let amounts = divide(total, &Vec::from_iter(claims));
                shares.iter_mut().zip(amounts).for_each(|(share, amount)| share[at] = amount);
            }
        }
        shares.into_iter().map(Resource::from_amounts).collect()
    }
}

/// As in Hadoop, minimums are met even if they add up to more than there is.
fn divide(total: u64, claims: &[Claim]) -> Vec<u64> {
    // The rates at which a claim starts or stops growing.
    let mut bends = Vec::new();
    for &Claim { weight, least, most } in claims.iter().filter(|claim| claim.weight > 0.0) {
        let most = most.min(total).max(least);
        bends.extend([(least as f64 / weight, weight), (most as f64 / weight, -weight)]);
    }
    bends.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let mut left = total as f64 - claims.iter().map(|claim| claim.least as f64).sum::<f64>();
    let (mut rate, mut growing) = (0.0, 0.0);
    for (at, change) in bends {
        let gained = (at - rate) * growing;
        if gained >= left {
            rate += if left > 0.0 { left / growing } else { 0.0 };
            break;
        }
        (left, rate, growing) = (left - gained, at, growing + change);
    }
    let share = |it: &Claim| ((it.weight * rate - 1e-6).ceil() as u64).min(it.most).max(it.least);
    claims.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::collections::seeded;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn shares_use_all_there_is_and_follow_the_weights_where_no_bound_holds_them(
            total in 0..10_000_u64,
            claims in prop::collection::vec((0..5_u8, 0..1500_u64, 0..6000_u64), 1..8),
        ) {
            let claim = |&(weight, least, more): &(u8, u64, u64)| {
                Claim { weight: weight.into(), least, most: least + more }
            };
            let claims = Vec::from_iter(claims.iter().map(claim));
            let shares = divide(total, &claims);
            let least: u64 = claims.iter().map(|it| it.least).sum();
            let most = claims.iter().map(|it| if it.weight > 0.0 { it.most } else { it.least });
            let expected = total.clamp(least, most.sum());
            let sum: u64 = shares.iter().sum();
            prop_assert!((expected..=expected + claims.len() as u64).contains(&sum), "{shares:?}");
            let weighted = || claims.iter().zip(&shares).filter(|(it, _)| it.weight > 0.0);
            for (rich, &more) in weighted().filter(|&(it, &share)| share > it.least) {
                for (poor, &less) in weighted().filter(|&(it, &share)| share < it.most) {
                    prop_assert!((more - 1) as f64 / rich.weight <= less as f64 / poor.weight);
                }
            }
        }
    }
}
