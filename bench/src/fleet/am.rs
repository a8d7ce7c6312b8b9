//! A simulated AM: it asks, starts what it gets, and gives some back.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use raddle_types::{AppId, ContainerId, Resource};
use raddle_wire::proto::{
    AllocateRequest, AllocateResponse, ApplicationSubmissionContext, FinalApplicationStatus,
    FinishApplicationMasterRequest, GetApplicationReportRequest, GetNewApplicationRequest,
    RegisterApplicationMasterRequest, ResourceRequest, SubmitApplicationRequest, Token,
    YarnApplicationState,
};
use raddle_wire::{CallError, Exception, Login, Protocol, required};
use rand::prelude::*;
use rand::rngs::SmallRng;
use tokio::time::{Instant, sleep};

use super::asks::{self, Asks, Locality};
use super::link::Link;
use super::node::Ends;
use super::{Demand, World, ticks};
use crate::layout;

/// Each application takes the next of these for all its containers.
const SIZES_GB: [u64; 11] = [1, 2, 1, 4, 2, 1, 8, 2, 1, 4, 3];
const LONGEST_TASK: Duration = Duration::from_secs(1);
const LOCAL_ONE_IN: u32 = 3;
/// These are given back in the next call. The others run, and their nodes report their end.
const RELEASED_ONE_IN: u32 = 10;
/// Checking every token would cost the generator what signing costs the ResourceManager.
const CHECKED_ONE_IN: u32 = 64;
const EPOCH_SHIFT: u32 = 40;
const POLL: Duration = Duration::from_millis(20);

pub async fn submit(world: &World, client: &mut Link, number: usize) -> anyhow::Result<AppId> {
    let id = client.call(&GetNewApplicationRequest {}).await?.application_id;
    let context = ApplicationSubmissionContext {
        application_id: id,
        application_name: Some(format!("load {number}")),
        queue: Some(world.queues[layout::queue_of(number, world.queues.len())].clone()),
        am_container_spec: Some(Vec::new()),
        unmanaged_am: Some(true),
        max_app_attempts: Some(1),
        ..ApplicationSubmissionContext::default()
    };
    client.call(&SubmitApplicationRequest::from(context)).await?;
    Ok(required(id)?)
}

/// Waits until the application is stored and its AM may register.
pub async fn token_of(client: &mut Link, id: AppId) -> anyhow::Result<Token> {
    loop {
        let request = GetApplicationReportRequest { application_id: Some(id.into()) };
        let report = client.call(&request).await?.application_report.unwrap_or_default();
        if report.yarn_application_state() == YarnApplicationState::Failed {
            bail!("{id} was refused: {}", report.diagnostics());
        } else if let Some(token) = report.am_rm_token {
            return Ok(token);
        }
        sleep(POLL).await;
    }
}

pub struct Am {
    world: Rc<World>,
    link: Link,
    number: usize,
    random: SmallRng,
    response_id: i32,
    demand: Demand,
    size: Resource,
    asks: Asks,
    /// The part of an ask that a steady rate has built up.
    due: f64,
    release: Vec<(usize, ContainerId)>,
    received: usize,
    /// Received, and not yet reported as completed, each with its node.
    live: rustc_hash::FxHashMap<i64, usize>,
    /// The nodes of those, while they must be apart.
    taken: rustc_hash::FxHashSet<usize>,
}

impl Am {
    pub async fn register(world: Rc<World>, token: Token, number: usize) -> anyhow::Result<Self> {
        let mut random = SmallRng::seed_from_u64(number as u64);
        let mut am = Self {
            link: world.link(|rm| &rm.scheduler, Protocol::ApplicationMaster, Login::Token(token)),
            world,
            number,
            due: random.random(),
            random,
            response_id: 0,
            demand: Demand::Nothing,
            size: Resource::new(SIZES_GB[number % SIZES_GB.len()] * 1024, 1),
            asks: Asks::default(),
            release: Vec::new(),
            received: 0,
            live: Default::default(),
            taken: Default::default(),
        };
        am.introduce_itself().await?;
        Ok(am)
    }

    async fn introduce_itself(&mut self) -> anyhow::Result<()> {
        let request = RegisterApplicationMasterRequest {
            host: Some("N/A".into()),
            rpc_port: Some(-1),
            ..RegisterApplicationMasterRequest::default()
        };
        self.link.call(&request).await?;
        self.response_id = 0;
        Ok(())
    }

    /// Calls at its interval, until it has had `quota` containers and all have ended.
    pub async fn run(mut self, interval: Duration, quota: usize) -> anyhow::Result<()> {
        let mut turns = ticks(interval, self.number);
        let mut last_turn = Instant::now();
        while self.received < quota || !self.live.is_empty() {
            // Asks date from when they were due, so a slow reply counts against the next ones too.
            let turn = turns.tick().await;
            let more = self.ask(turn, turn - last_turn, quota);
            last_turn = turn;
            let reply = self.allocate(more).await?;
            self.take(reply)?;
        }
        let request = FinishApplicationMasterRequest {
            final_application_status: Some(FinalApplicationStatus::AppSucceeded.into()),
            ..FinishApplicationMasterRequest::default()
        };
        while !self.link.call(&request).await?.is_unregistered() {
            sleep(POLL).await;
        }
        self.world.tally.borrow_mut().finished += 1;
        Ok(())
    }

    /// Adds to its asks. Returns any rows that are not among those.
    fn ask(&mut self, now: Instant, elapsed: Duration, quota: usize) -> Vec<ResourceRequest> {
        let demand = self.world.demand.get();
        let is_new = std::mem::replace(&mut self.demand, demand) != demand;
        if is_new {
            self.asks.cancel();
        }
        let count = match demand {
            Demand::Waiting(window) | Demand::Apart(window) => {
                window.saturating_sub(self.asks.len())
            }
            Demand::PerSecond(rate) => {
                self.due += rate * elapsed.as_secs_f64();
                let whole = self.due.floor();
                self.due -= whole;
                whole as usize
            }
            Demand::Keep { count, size } if is_new => {
                self.size = size;
                (0..count).for_each(|_| self.asks.add(None, now));
                0
            }
            Demand::Separate { count, size } if is_new => {
                let larger = |id| Resource::new(size.memory_mb + id as u64 % 4 * 1024, size.vcores);
                return (1..=count as i64)
                    .map(|id| asks::row("*".into(), larger(id), 1, id))
                    .collect();
            }
            Demand::Nothing | Demand::Keep { .. } | Demand::Separate { .. } => 0,
        };
        for _ in 0..count.min(quota.saturating_sub(self.received + self.asks.len())) {
            let is_local =
                !matches!(demand, Demand::Apart(_)) && self.random.random_ratio(1, LOCAL_ONE_IN);
            self.asks
                .add(is_local.then(|| self.random.random_range(..self.world.nodes.len())), now);
        }
        Vec::new()
    }

    async fn allocate(
        &mut self,
        mut rows: Vec<ResourceRequest>,
    ) -> anyhow::Result<AllocateResponse> {
        let release = self.release.drain(..).map(|(node, id)| {
            self.world.nodes[node].borrow_mut().release(id);
            id.into()
        });
        let mut request =
            AllocateRequest { release: release.collect(), ..AllocateRequest::default() };
        loop {
            rows.extend(self.asks.changed_rows(self.size));
            (request.ask, request.response_id) =
                (std::mem::take(&mut rows), Some(self.response_id));
            if let Demand::Apart(_) = self.demand {
                request.scheduling_requests = request.ask.drain(..).map(asks::apart).collect();
            }
            let sent = Instant::now();
            match self.link.call(&request).await {
                Err(CallError::Refused(error)) if error.is(Exception::MasterNotRegistered) => {
                    self.introduce_itself().await?;
                    self.asks.restate();
                }
                reply => {
                    self.world.tally.borrow_mut().allocate_ms.push(millis(sent.elapsed()));
                    return Ok(reply?);
                }
            }
        }
    }

    fn take(&mut self, reply: AllocateResponse) -> anyhow::Result<()> {
        let (now, world) = (Instant::now(), self.world.clone());
        let mut tally = world.tally.borrow_mut();
        self.response_id = reply.response_id();
        let node_of = |container: &raddle_wire::proto::Container| {
            let node = layout::node_at(container.node_id.as_ref()?.host())?;
            (node < world.nodes.len()).then_some(node)
        };
        let nodes: Option<Vec<_>> = reply.allocated_containers.iter().map(node_of).collect();
        let nodes = nodes.context("a container is on a node that is not simulated")?;
        for status in reply.completed_container_statuses {
            if let Some(node) = self.live.remove(&status.container_id.unwrap_or_default().id()) {
                self.taken.remove(&node);
            }
        }
        let answers = self.asks.answer(&nodes);
        for ((container, number), answer) in
            reply.allocated_containers.into_iter().zip(nodes).zip(answers)
        {
            let (id, size): (ContainerId, Resource) =
                (required(container.id)?, required(container.resource)?);
            ensure!(self.live.insert(id.number, number).is_none(), "{id} was granted twice");
            let must_be_apart = matches!(self.demand, Demand::Apart(_));
            ensure!(!must_be_apart || self.taken.insert(number), "{id} breaks anti-affinity");
            ensure!(size.memory_mb == self.size.memory_mb, "{id} has {size}, not {}", self.size);
            let mut node = world.nodes[number].borrow_mut();
            if self.random.random_ratio(1, CHECKED_ONE_IN) && node.is_registered() {
                node.check_token(id, &container.container_token.unwrap_or_default())?;
            }
            let is_kept = matches!(self.demand, Demand::Keep { .. });
            let is_released =
                answer.is_none() || (!is_kept && self.random.random_ratio(1, RELEASED_ONE_IN));
            let ends = match (is_released || is_kept, world.stays_full) {
                (true, _) => Ends::WhenStopped,
                (false, true) => Ends::ForRoom,
                (false, false) => Ends::At(now + LONGEST_TASK.mul_f64(self.random.random())),
            };
            node.start(id, size, ends)?;
            self.release.extend(is_released.then_some((number, id)));
            tally.epoch = tally.epoch.max(id.number >> EPOCH_SHIFT);
            let Some((locality, asked)) = answer else {
                tally.surplus += 1;
                continue;
            };
            self.received += 1;
            tally.wait_ms.push(millis(now - asked));
            tally.asked_near += usize::from(locality != Locality::NotAsked);
            tally.on_host += usize::from(locality == Locality::Host);
            tally.on_rack += usize::from(locality == Locality::Rack);
        }
        Ok(())
    }
}

fn millis(span: Duration) -> f32 {
    span.as_secs_f32() * 1000.0
}
