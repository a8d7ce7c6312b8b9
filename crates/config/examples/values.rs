//! Prints each key of a configuration folder with its value in Base64, for the interop test that
//! compares them with what Hadoop's `Configuration` class reads.

use std::error::Error;
use std::path::PathBuf;

use base64::prelude::*;
use raddle_config::Configuration;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a configuration folder")?);
    let configuration = Configuration::load(&folder)?;
    for key in configuration.keys("") {
        println!("{key} {}", BASE64_STANDARD.encode(configuration.get(key)?.unwrap_or_default()));
    }
    Ok(())
}
