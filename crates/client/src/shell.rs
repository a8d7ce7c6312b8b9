//! Gets a command through a NodeManager unchanged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use base64::prelude::*;

/// The arguments as bash words that mean exactly themselves.
pub fn quoted(arguments: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let word = |argument: &OsStr| {
        let pieces: Vec<_> = argument.as_bytes().split(|&byte| byte == b'\'').collect();
        [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
    };
    arguments.iter().map(|argument| word(argument.as_ref())).collect::<Vec<_>>().join(&b' ')
}

/// A launch command that runs `script` in bash, with its output in the container's log folder,
/// which `$log` names.
///
/// A node replaces patterns such as `}}` in a command and then passes it through two shells.
/// Base64 holds nothing that any of those steps would touch.
pub fn launch_command(script: &[u8]) -> String {
    let preamble = b"log=${LOG_DIRS%%,*}\nexec >\"$log/stdout\" 2>\"$log/stderr\"\n";
    let encoded = BASE64_STANDARD.encode([preamble, script].concat());
    format!(r#"eval \"\$(echo {encoded} | base64 -d || echo exit 127)\""#)
}
