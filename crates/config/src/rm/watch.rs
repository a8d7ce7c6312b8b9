//! The file of queues that is read again whenever it changes.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::capacity::{self, monitors};
use super::{fair, positive_millis};
use crate::Reader;

#[derive(Clone, Debug)]
pub struct Watch {
    pub file: PathBuf,
    pub interval: Duration,
    /// That of the file which was read.
    pub stamp: Option<(SystemTime, u64)>,
}

impl Watch {
    pub(super) fn read(reader: &mut Reader<'_>) -> Option<Self> {
        if fair::is_chosen(reader) {
            return Some(Self::new(fair::allocation_file(reader)?, Duration::from_secs(1)));
        }
        let interval =
            positive_millis(reader, &capacity::key("", "queue.auto.refresh.monitoring-interval"));
        let file = reader.configuration().file("capacity-scheduler.xml")?;
        let interval = interval.unwrap_or(Duration::from_secs(5));
        monitors::is_on(reader, monitors::REFRESH).then(|| Self::new(file, interval))
    }

    /// Notes the file as it is now.
    pub fn new(file: PathBuf, interval: Duration) -> Self {
        let stamp = file.metadata().and_then(|it| Ok((it.modified()?, it.len()))).ok();
        Self { file, interval, stamp }
    }
}
