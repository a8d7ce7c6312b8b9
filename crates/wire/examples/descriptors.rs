//! Writes our message definitions to standard output as a `FileDescriptorSet`, for the interop
//! test that compares them with Hadoop's.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    io::stdout().write_all(include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin")))
}
