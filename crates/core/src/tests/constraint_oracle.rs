//! Random constraints, against a reading of them that counts containers one by one.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::constraints::{attribute, constrained, demand, scheduling_request, set_os};
use super::prelude::*;

const TAGS: [&str; 2] = ["a", "b"];
const SYSTEMS: [&str; 2] = ["linux", "bsd"];
/// Each with its rack and its label.
const NODES: [(&str, &str, &str); 5] =
    [("n1", "/r", ""), ("n2", "/r", ""), ("n3", "/s", ""), ("n4", "/s", "x"), ("n5", "/t", "")];

fn app_id(number: i32) -> AppId {
    AppId { cluster: 1_000_000, number }
}

fn constraint() -> impl Strategy<Value = Constraint> {
    use prop::sample::select;
    let whose = [
        Namespace::Own,
        Namespace::Others,
        Namespace::All,
        Namespace::App(app_id(1)),
        Namespace::AppsTagged("team".into()),
    ];
    let bounds = vec![(0, 0), (0, 1), (1, u32::MAX), (1, 2), (0, 3)];
    let count = (
        select(&TAGS[..]),
        select(whose.to_vec()),
        select(vec![Scope::Node, Scope::Rack]),
        select(bounds),
    )
        .prop_map(|(tag, whose, scope, (least, most))| Constraint::Count {
            tag: tag.into(),
            whose,
            scope,
            least,
            most,
        });
    let leaf = prop_oneof![
        5 => count,
        2 => (any::<bool>(), select(&SYSTEMS[..])).prop_map(|(equal, os)| attribute("rm.yarn.io/os", equal, os)),
        1 => select(vec!["", "x"]).prop_map(|label| Constraint::Partition(label.into())),
    ];
    leaf.prop_recursive(2, 8, 3, |part| {
        let timed = (part.clone(), (0..4_u32).prop_map(|seconds| Delay::Time(seconds * SECOND)));
        prop_oneof![
            prop::collection::vec(part.clone(), 1..3)
                .prop_map(|parts| Constraint::All(parts.into())),
            prop::collection::vec(part, 1..3).prop_map(|parts| Constraint::Any(parts.into())),
            prop::collection::vec(timed, 1..4).prop_map(|parts| Constraint::Delayed(parts.into())),
        ]
    })
}

#[derive(Clone, Debug)]
enum Step {
    Ask { app: i32, count: u32, tag: usize, rule: Constraint },
    Release(usize),
    Describe(usize, usize),
    Wait,
}

fn step() -> impl Strategy<Value = Step> {
    let ask = (1..=3, 1..3_u32, 0..TAGS.len(), constraint());
    prop_oneof![
        4 => ask.prop_map(|(app, count, tag, rule)| Step::Ask { app, count, tag, rule }),
        3 => (0..64_usize).prop_map(Step::Release),
        1 => (0..NODES.len(), 0..SYSTEMS.len()).prop_map(|(node, os)| Step::Describe(node, os)),
        2 => Just(Step::Wait),
    ]
}

#[derive(Clone, Copy)]
struct Placed {
    id: ContainerId,
    node: usize,
    request: i64,
}

struct Asked {
    app: AppId,
    tag: &'static str,
    rule: Constraint,
    since: Time,
    left: u32,
}

#[derive(Default)]
struct Oracle {
    asks: Vec<Asked>,
    placed: Vec<Placed>,
    systems: BTreeMap<usize, &'static str>,
}

impl Oracle {
    /// One entry for each way in which the node meets the rule: whether that way names a partition.
    fn ways(
        &self,
        ask: &Asked,
        rule: &Constraint,
        node: usize,
        opens: Time,
        now: Time,
    ) -> Vec<bool> {
        let only_if = |holds: bool, named| Vec::from_iter(holds.then_some(named));
        match rule {
            Constraint::Count { tag, whose, scope, least, most } => {
                let counts = |other: &&Placed| {
                    let Asked { app, tag: carried, .. } = self.asks[other.request as usize];
                    let is_near = other.node == node
                        || (*scope == Scope::Rack && NODES[other.node].1 == NODES[node].1);
                    let is_theirs = match whose {
                        Namespace::Own => app == ask.app,
                        Namespace::Others => app != ask.app,
                        Namespace::All => true,
                        Namespace::App(named) => app == *named,
                        Namespace::AppsTagged(_) => app.number >= 2,
                    };
                    is_near && is_theirs && carried == &**tag
                };
                only_if(
                    (*least..=*most).contains(&(self.placed.iter().filter(counts).count() as u32)),
                    false,
                )
            }
            Constraint::Attribute { equal, values, .. } => {
                only_if((self.systems.get(&node) == Some(&&*values[0])) == *equal, false)
            }
            Constraint::Partition(label) => only_if(NODES[node].2 == label, true),
            Constraint::Any(parts) => {
                parts.iter().flat_map(|part| self.ways(ask, part, node, opens, now)).collect()
            }
            Constraint::All(parts) => parts.iter().fold(vec![false], |so_far, part| {
                let next = self.ways(ask, part, node, opens, now);
                so_far.iter().flat_map(|a| next.iter().map(move |b| a | b)).collect()
            }),
            Constraint::Delayed(parts) => {
                let (mut opens, mut ways) = (opens, Vec::new());
                for (part, delay) in parts.iter() {
                    ways.extend(
                        self.ways(ask, part, node, opens, now).into_iter().filter(|_| opens <= now),
                    );
                    let Delay::Time(span) = *delay else { unreachable!() };
                    opens = opens + span;
                }
                ways
            }
        }
    }

    fn admits(&self, ask: &Asked, node: usize, now: Time) -> bool {
        let has_room = self.placed.iter().filter(|other| other.node == node).count() < 4;
        has_room
            && self
                .ways(ask, &ask.rule, node, ask.since, now)
                .iter()
                .any(|&named| named || NODES[node].2.is_empty())
    }

    /// Whether there is an order in which each of the grants was allowed.
    fn takes(&mut self, grants: &[Placed], now: Time) -> bool {
        grants.is_empty()
            || (0..grants.len()).any(|at| {
                let mut rest = grants.to_vec();
                let grant = rest.remove(at);
                // One application's grants are numbered in order.
                if rest.iter().any(|other| other.id.app() == grant.id.app() && other.id < grant.id)
                    || !self.admits(&self.asks[grant.request as usize], grant.node, now)
                {
                    return false;
                }
                self.placed.push(grant);
                self.takes(&rest, now) || self.placed.pop().is_none()
            })
    }

    fn check(&mut self, world: &World) {
        let mut new = Vec::new();
        for id in world.live_apps().flat_map(|app| app.containers.iter()) {
            let grant = world.core.model.allocations.grant(id, &world.core.model.cluster, false);
            let node = NODES.iter().position(|node| node.0 == &*grant.node.host).unwrap();
            if self.placed.iter().all(|known| known.id != id) {
                self.asks[grant.shape.key.request_id as usize].left -= 1;
                new.push(Placed { id, node, request: grant.shape.key.request_id });
            }
        }
        assert!(self.takes(&new, world.now), "a constraint was broken");
    }

    fn assert_nothing_waits_needlessly(&self, world: &World) {
        for ask in self.asks.iter().filter(|ask| ask.left > 0) {
            let open = (0..NODES.len()).find(|&node| self.admits(ask, node, world.now));
            assert_eq!(open, None, "{:?} waits: {}", ask.rule, world.diagnostics(ask.app));
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_grant_breaks_a_constraint_and_no_ask_waits_that_need_not(steps in prop::collection::vec(step(), 10..50)) {
        let mut world = World::with(constrained(), 0);
        NODES.iter().for_each(|(host, rack, _)| world.join(host, rack, 4).unwrap());
        world.label("x", &["n4"]);
        for tags in [vec![], vec!["Team".into()], vec!["team".into(), "other".into()]] {
            world.unmanaged_with("ada", |app| app.tags = tags);
        }
        let mut oracle = Oracle::default();
        for step in steps {
            match step {
                Step::Ask { app, count, tag, rule } => {
                    let (app, tag) = (app_id(app), TAGS[tag]);
                    let ask = scheduling_request(oracle.asks.len() as i64, count, tag, Some(rule.clone()));
                    let accepted = world.try_call(app, demand([ask])).map_err(|refusal| assert!(refusal.message.contains("two partitions")));
                    oracle.asks.extend(accepted.ok().map(|_| Asked { app, tag, rule, since: world.now, left: count }));
                }
                Step::Release(_) if oracle.placed.is_empty() => {}
                Step::Release(pick) => {
                    let id = oracle.placed.remove(pick % oracle.placed.len()).id;
                    world.poll(id.app());
                    world.call(id.app(), AllocateRequest { release: vec![id], ..AllocateRequest::default() });
                }
                Step::Describe(node, os) => {
                    oracle.systems.insert(node, SYSTEMS[os]);
                    set_os(&mut world, NODES[node].0, SYSTEMS[os]);
                }
                Step::Wait => {}
            }
            oracle.check(&world);
            // Room in a second partition is found within half a second.
            world.advance(SECOND / 2);
            oracle.check(&world);
            oracle.assert_nothing_waits_needlessly(&world);
        }
    }
}
