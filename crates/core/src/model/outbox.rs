//! The effects that wait to be carried out.

use std::collections::VecDeque;

use crate::api::{Audit, Effect};

#[derive(Default)]
pub struct Outbox {
    pub audit: Audit,
    effects: VecDeque<Effect>,
}

impl Outbox {
    pub fn push(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn pop(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn info(&mut self, line: String) {
        self.push(Effect::Info(line));
    }

    pub fn warn(&mut self, line: String) {
        self.push(Effect::Warning(line));
    }
}
