//! Well-formed calls whose numbers no real caller would send.

use raddle_wire::proto::operator::*;
use raddle_wire::proto::*;
use raddle_wire::required;
use rand::prelude::*;

use super::messages::*;
use super::rm::Rm;

struct Dice(StdRng);

impl Dice {
    fn of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    fn int(&mut self) -> Option<i32> {
        Some(self.of(&[i32::MIN, -1, 0, 1, 1, 2, i32::MAX]))
    }

    fn long(&mut self) -> Option<i64> {
        Some(self.of(&[i64::MIN, -1, 0, 1024, 1024, 1 << 40, i64::MAX]))
    }

    fn size(&mut self) -> Option<Resource> {
        Some(Resource { memory: self.long(), virtual_cores: self.int(), ..Default::default() })
    }

    fn row(&mut self, count: fn(&mut Self) -> Option<i32>) -> ResourceRequest {
        ResourceRequest {
            priority: self.int().map(Into::into),
            capability: if self.0.random() { self.size() } else { row(0, "", 0).capability },
            relax_locality: Some(self.0.random()),
            allocation_request_id: self.long(),
            num_containers: count(self),
            ..row(0, self.of(&["*", "*", "/default-rack", "/", "127.1.0.1", "\u{1b}"]), 0)
        }
    }

    fn container(&mut self, app: ApplicationId) -> ContainerId {
        let attempt = ApplicationAttemptId { application_id: Some(app), attempt_id: self.int() };
        ContainerId { app_attempt_id: Some(attempt), id: Some(self.of(&[-1, 1, 2, i64::MAX])) }
    }
}

#[test]
fn nodes_of_any_size_are_answered() {
    roll(Dice::size, |_| Some(2));
}

#[test]
fn asks_for_any_number_are_answered() {
    roll(|_| enrolment(0).resource, Dice::int);
}

/// A debug build panics on overflow, and a call that gets no answer fails the test. Nodes are
/// believed, so huge ones together with huge counts would really be granted.
fn roll(node_size: fn(&mut Dice) -> Option<Resource>, count: fn(&mut Dice) -> Option<i32>) {
    let rm = Rm::new(&[]);
    let (ports, mut dice) = (rm.ports, Dice(StdRng::seed_from_u64(1)));
    let (mut ada, mut node, mut operator) =
        (ports.user("ada"), ports.node(), ports.operator("ada"));
    for _ in 0..40 {
        node.ok(&enrolment(0));
        let (id, mut master) = ports.master("ada");
        let application_id = id.into();
        for number in 0..4 {
            let status = NmContainerStatus {
                container_id: Some(dice.container(application_id)),
                container_state: Some(dice.of(&[1, 2, 3])),
                resource: dice.size(),
                container_exit_status: dice.int(),
                creation_time: dice.long(),
                ..Default::default()
            };
            let _ = node.call(&RegisterNodeManagerRequest {
                resource: node_size(&mut dice),
                http_port: dice.int(),
                container_statuses: vec![status],
                ..enrolment(number)
            });
            let _ = master.allocate(AllocateRequest {
                progress: Some(dice.of(&[f32::NAN, f32::INFINITY, -1.0])),
                ..asking([dice.row(count), dice.row(count)])
            });
            let mut beat = heartbeat(number, dice.of(&[0, 0, i32::MAX, -1]));
            beat.node_status.as_mut().unwrap().containers_statuses.push(ContainerStatus {
                container_id: Some(dice.container(application_id)),
                state: Some(dice.of(&[1, 2, 3])),
                exit_status: dice.int(),
                ..Default::default()
            });
            let _ = node.call(&beat);

            let strange = ApplicationId { id: dice.int(), cluster_timestamp: dice.long() };
            let strange = required(Some(strange)).unwrap();
            let _ = ada.call(&unmanaged(strange, |app| {
                app.priority = dice.int().map(Into::into);
                app.max_app_attempts = dice.int();
                app.attempt_failures_validity_interval = dice.long();
                let timeout = dice.long();
                app.application_timeouts =
                    vec![ApplicationTimeoutMap { timeout, ..Default::default() }];
            }));
            let _ = ada.call(&report(strange));
            let _ = operator.call(&ExplainRequest { subject: Some(id.to_string()) });
            let _ = ada.call(&kill(strange));
        }
        ada.ok(&GetApplicationsRequest { limit: dice.long(), ..Default::default() });
        ada.ok(&GetClusterNodesRequest::default());
        operator.ok(&ListQueuesRequest {});
        operator.ok(&ListNodesRequest {});
        ada.ok(&kill(id));
    }
    assert!(!rm.process.said().contains("panicked"));
}
