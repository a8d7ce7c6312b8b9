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
