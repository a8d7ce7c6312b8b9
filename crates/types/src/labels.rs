//! Node labels, which divide a cluster into partitions, and node attributes, which describe hosts.

use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    /// If false, requests without a label may borrow its idle room.
    pub exclusive: bool,
}

impl Label {
    const MAX_LENGTH: usize = 255;

    /// Says what is wrong with a name that Hadoop would not take.
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_valid = name.len() <= Self::MAX_LENGTH
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        is_valid.then_some(()).ok_or_else(|| {
            format!(
                "{:?} is not a label; use up to {} letters, digits, - and _, starting with a \
                 letter or digit",
                crate::text::head(name, 300),
                Self::MAX_LENGTH
            )
        })
    }
}

/// Values by full name, such as `rm.yarn.io/os`.
pub type Attributes = BTreeMap<Arc<str>, Arc<str>>;

/// The prefix of the attributes that admins set.
pub const SET_BY_ADMINS: &str = "rm.yarn.io";
/// The prefix of the attributes that nodes report.
pub const SET_BY_NODES: &str = "nm.yarn.io";
/// Every node has these two attributes, so that a placement constraint can name a place.
pub const HOST_ATTRIBUTE: &str = "raddle/host";
pub const RACK_ATTRIBUTE: &str = "raddle/rack";
