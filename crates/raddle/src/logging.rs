//! The daemons' log, on standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::print;

/// Logs from now on. `RADDLE_LOG` overrides the level.
pub fn start(default: LevelFilter) {
    let level = std::env::var("RADDLE_LOG").map_or(default, |name| {
        name.parse().unwrap_or_else(|_| {
            print::note(format_args!(
                "warning: RADDLE_LOG is {name:?}; use error, warn, info or debug"
            ));
            default
        })
    });
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .finish()
        // ZooKeeper's client logs each failed try, and at debug level a session's password.
        .with(Targets::new().with_default(level).with_target("zookeeper_client", LevelFilter::OFF))
        .init();
}
