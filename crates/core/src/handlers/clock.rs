//! What the passing of time does.

use std::time::Duration;

use raddle_types::{AppId, Time, text};

use crate::Core;
use crate::app::attempt::{AttemptState, Cause};
use crate::cluster::node::NodeState;
use crate::container::{Ending, Stage};

/// Expiry is found by looking, which is cheaper than resetting a timer on every heartbeat.
const SWEEP: Duration = Duration::from_millis(500);
/// Containers are many, so they are looked at only this often per expiry interval.
const CONTAINER_SWEEPS: u32 = 10;

impl Core {
    pub fn next_tick(&self) -> Time {
        self.lines.next_alarm().map_or(self.next_sweep, |(alarm, ..)| alarm.min(self.next_sweep))
    }

    /// The ResourceManager itself has not run for this long, while callers waited in their sockets.
    /// That time counts against none of them. Call it before any event that follows the pause.
    pub fn on_pause(&mut self, span: Duration, now: Time) {
        self.warn(format!(
            "the ResourceManager did not run for {}, which counts against no node or AM; look for \
             swapping, a suspended machine or a CPU limit",
            text::span(span)
        ));
        let excuse = |since: &mut Time| *since = now.min(*since + span);
        for key in self.cluster.keys() {
            excuse(&mut self.cluster[key].last_heard);
        }
        self.apps.values_mut().for_each(|app| excuse(&mut app.work.session.last_heard));
        for container in self.containers.values_mut() {
            if let Stage::Delivered(since) = &mut container.stage {
                excuse(since);
            }
        }
        if let Some(hold) = &mut self.hold {
            hold.until = hold.until + span;
        }
    }

    pub fn on_tick(&mut self, now: Time) {
        while let Some((_, app, ask)) = self.lines.next_alarm().filter(|&(at, ..)| at <= now) {
            self.wake(app, ask);
        }
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + SWEEP;
        self.end_overdue_hold(now);
        self.sweep_nodes(now);
        self.excuse_unstored(now);
        for id in self.live_apps.iter().copied().collect::<Vec<_>>() {
            self.sweep_app(id, now);
            self.touch_usage(id, now);
        }
        if now >= self.next_container_sweep {
            self.next_container_sweep = now + self.settings.allocation_expiry / CONTAINER_SWEEPS;
            self.sweep_containers(now);
            self.forget_past_tag_watchers();
        }
        self.health.tick(now);
        self.review_trials(now);
        self.end_rests(now);
        self.forget_past_watchers();
        self.offer_reserved_nodes();
        self.forget_departed(now);
    }

    fn sweep_nodes(&mut self, now: Time) {
        for key in self.cluster.keys() {
            let node = &self.cluster[key];
            let silence = now - node.last_heard;
            if node.state.is_active() && silence > self.settings.node_expiry {
                let why = format!("no heartbeat for {}", text::span(silence));
                self.retire(key, NodeState::Lost, &why, now);
            } else if node.drain.is_some_and(|drain| drain.is_overdue(now)) {
                self.finish_drain(key, now);
            } else {
                self.check_silence(key, now);
            }
        }
    }

    fn sweep_app(&mut self, id: AppId, now: Time) {
        let Some(app) = self.apps.get(&id) else { return };
        if let Some(deadline) =
            app.deadline.filter(|&deadline| deadline <= now && app.end.is_none())
        {
            let lifetime = text::span(deadline - app.submitted);
            return self.kill(
                id,
                format!("Killed because it outlived its lifetime of {lifetime}."),
                now,
            );
        }
        if now - app.work.session.last_heard <= self.settings.master_expiry {
            return;
        }
        match app.attempt_state() {
            Some(AttemptState::Launching | AttemptState::Launched) => {
                self.fail_attempt(id, Cause::NeverRegistered, "", now);
            }
            Some(AttemptState::Running) => self.fail_attempt(id, Cause::WentSilent, "", now),
            Some(AttemptState::Finishing) => self.close(id, AttemptState::Finished, now),
            _ => {}
        }
    }

    fn sweep_containers(&mut self, now: Time) {
        let expiry = self.settings.allocation_expiry;
        let mut unused: Vec<_> = (self.containers.iter())
            .filter(|(_, container)| matches!(container.stage, Stage::Delivered(at) if now - at > expiry))
            .map(|(&id, _)| id)
            .collect();
        unused.sort_unstable();
        for id in unused {
            self.end_container(id, Ending::Unused, now);
        }
    }
}
