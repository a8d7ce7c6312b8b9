//! Geometry for charts over time. Every coordinate is a percentage, so that a chart fits any width.

use std::fmt::Write;
use std::time::Duration;

use raddle_types::Time;

use super::words::Clock;

const TICK_SECONDS: [i64; 18] = [
    1,
    2,
    5,
    15,
    30,
    60,
    120,
    300,
    600,
    1800,
    3600,
    7200,
    10_800,
    21_600,
    43_200,
    DAY,
    2 * DAY,
    7 * DAY,
];
const DAY: i64 = 86_400;

pub struct Tick {
    pub at: f32,
    pub label: String,
}

#[derive(Clone, Copy)]
pub struct Axis {
    from: Time,
    to: Time,
}

impl Axis {
    /// Reaches back to `from`, or further if that would be shorter than `least`.
    pub fn until(to: Time, from: Time, least: Duration) -> Self {
        Self { from: Time(from.0.min(to.0 - least.as_millis() as i64)), to }
    }

    pub fn start(self) -> Time {
        self.from
    }

    pub fn at(self, time: Time) -> f32 {
        let part = (time - self.from).div_duration_f32(self.to - self.from);
        hundredths(100.0 * part.min(1.0))
    }

    /// Wide enough to see, however short the time.
    pub fn bar(self, from: Time, to: Time) -> Bar {
        let width = hundredths((self.at(to) - self.at(from)).max(0.6));
        Bar { x: self.at(from).min(100.0 - width), width }
    }

    /// At round times, and not so near an end that the label would be cut.
    pub fn ticks(self, clock: &Clock, most: i64) -> Vec<Tick> {
        let seconds = (self.to - self.from).as_secs() as i64;
        let fitting = TICK_SECONDS.into_iter().find(|step| seconds / step < most);
        let step = fitting.unwrap_or((seconds / DAY / most + 1) * DAY);
        let format = match step {
            ..60 => "%H:%M:%S",
            60..DAY => "%H:%M",
            _ => "%b %-d",
        };
        let (step, offset) = (step * 1000, clock.offset_ms());
        let first = ((self.from.0 + offset).div_euclid(step) + 1) * step - offset;
        let times = (first..self.to.0).step_by(step as usize).map(Time);
        let ticks =
            times.map(|time| Tick { at: self.at(time), label: clock.written(time, format) });
        ticks.filter(|tick| (7.0..93.0).contains(&tick.at)).collect()
    }
}

fn hundredths(value: f32) -> f32 {
    (value * 100.0).round() / 100.0
}

#[derive(Clone, Copy)]
pub struct Bar {
    pub x: f32,
    pub width: f32,
}

/// A value that held for a time.
#[derive(Clone, Copy)]
pub struct Step {
    pub from: Time,
    pub to: Time,
    pub value: f64,
}

/// From 0 at the bottom to this value at the top.
#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    pub fn at(self, value: f64) -> f32 {
        hundredths(100.0 * (1.0 - (value / self.0).clamp(0.0, 1.0)) as f32)
    }
}

/// SVG path data.
#[derive(Default)]
pub struct Trace {
    pub line: String,
    pub area: String,
}

impl Trace {
    /// A time that no step covers is left blank.
    pub fn of(steps: &[Step], axis: Axis, scale: Scale) -> Self {
        let mut trace = Self::default();
        for run in steps.chunk_by(|a, b| a.to == b.from) {
            let mut outline = String::new();
            for level in run.chunk_by(|a, b| scale.at(a.value) == scale.at(b.value)) {
                let end = level[level.len() - 1];
                let _ = write!(outline, "V{}H{}", scale.at(end.value), axis.at(end.to));
            }
            let (x, y) = (axis.at(run[0].from), scale.at(run[0].value));
            let _ = write!(trace.line, "M{x} {y}{outline}");
            let _ = write!(trace.area, "M{x} 100{outline}V100Z");
        }
        trace
    }
}

pub struct Chart {
    /// What a screen reader says in its place.
    pub summary: String,
    pub trace: Trace,
    /// Dashed. May be empty.
    pub limit: String,
    pub levels: Vec<Tick>,
    pub times: Vec<Tick>,
    /// What the pointer is told over each stretch.
    pub hints: Vec<(Bar, String)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_merges_equal_steps_and_leaves_gaps_blank() {
        let step = |from, to, value| Step { from: Time(from), to: Time(to), value };
        let steps = [step(-5, 10, 1.0), step(10, 20, 1.0), step(20, 30, 9.0), step(50, 100, 0.0)];
        let trace = Trace::of(&steps, Axis::until(Time(100), Time(0), Duration::ZERO), Scale(4.0));
        assert_eq!(trace.line, "M0 75V75H20V0H30M50 100V100H100");
    }
}
