//! The core through its public events, by topic.

mod asks;
mod attempts;
mod avoidance;
mod constraint_oracle;
mod constraints;
mod forgetting;
mod labels;
mod limits;
mod nodes;
mod properties;
mod queues;
mod repeats;
mod reservations;
mod restarts;
mod silence;
mod standings;
mod stays;

mod prelude {
    pub use raddle_types::*;

    pub use crate::health::{Override, Standing};
    pub use crate::testing::*;
    pub use crate::*;
}
