//! What a node's log server and its clients agree on.

/// Files with a container's environment or tokens. Hadoop's node copies the first into every log
/// folder; raddle neither serves nor prints them.
pub fn is_private(name: &str) -> bool {
    ["launch_container.sh", "container_tokens"].contains(&name) || name.ends_with(".tokens")
}

/// Which bytes of a file of `length` the `size` parameter asks for: the first so many, or if it
/// is negative the last.
pub fn part(length: u64, size: Option<i64>) -> std::ops::Range<u64> {
    match size {
        None => 0..length,
        Some(size @ ..0) => length.saturating_sub(size.unsigned_abs())..length,
        Some(size) => 0..length.min(size.unsigned_abs()),
    }
}
