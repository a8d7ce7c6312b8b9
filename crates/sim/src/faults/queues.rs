//! Two equal queues: declared or created, under either scheduler, with or without preemption.

use std::time::Duration;

use raddle_types::{
    Creation, CreationKind, FairQueue, FairScheduler, Guarantee, Ordering, Preemption,
    QueueSettings, QueueTree, Share, Template,
};
use rand::Rng;
use rand::rngs::SmallRng;

pub const PATHS: [&str; 2] = ["root.even", "root.odd"];
const SOON: Duration = Duration::from_secs(2);

pub fn draw(rng: &mut SmallRng) -> QueueTree {
    let fair = FairQueue { fair_share_timeout: Some(SOON), ..FairQueue::default() };
    let fair = rng.random_bool(0.3).then_some(fair);
    let ordering = if fair.is_some() { Ordering::Fair } else { Ordering::Fifo };
    let share = Share { guarantee: Guarantee::Weight(1.0), ..Share::default() };
    let half = |path| QueueSettings {
        shares: [(String::new(), share)].into(),
        user_limit_factor: None,
        am_share: if fair.is_some() { -1.0 } else { 0.3 },
        fair,
        ordering,
        ..QueueSettings::new(path)
    };
    let mut queues = vec![QueueSettings { fair, ordering, ..QueueSettings::new("root") }];
    if rng.random_bool(0.4) {
        let kind = CreationKind::Flexible;
        let leaf = QueueSettings { created: Some(kind), expiry: Some(SOON), ..half("") };
        let for_any = Template { leaf, parent: None };
        queues[0].creation =
            Some(Creation { kind, most_children: 2, for_any, for_named: [].into() }.into());
    } else {
        queues.extend(PATHS.map(half));
    }
    QueueTree {
        queues,
        preemption: rng
            .random_bool(0.5)
            .then(|| Preemption { wait: SOON, ..Preemption::default() }),
        fair: fair.map(|_| FairScheduler::default()),
        ..QueueTree::default()
    }
}
