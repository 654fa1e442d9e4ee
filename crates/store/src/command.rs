//! Runs a shell command for its output.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use voxmill_base::{Error, ErrorKind, Result};

use crate::Blob;

/// How much of a command's diagnostics is kept.
const MAX_DIAGNOSTIC_BYTES: u64 = 1 << 16;

pub(crate) fn run(line: &str, folder: &Path) -> Result<Blob> {
    let mut shell = Command::new("bash");
    // Without pipefail, a failed first stage would pass for short audio.
    shell.args(["-o", "pipefail", "-c", line]);
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if !folder.as_os_str().is_empty() {
        shell.current_dir(folder);
    }
    let failed = |message: String| Error::new(ErrorKind::Io(io::ErrorKind::Other), message);
    let mut child = shell.spawn().map_err(|error| failed(format!("bash did not start: {error}")))?;
    let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let diagnostics = thread::spawn(move || {
        let mut kept = Vec::new();
        stderr.by_ref().take(MAX_DIAGNOSTIC_BYTES).read_to_end(&mut kept)?;
        io::copy(&mut stderr, &mut io::sink()).map(|_| kept)
    });
    let output = Blob::drain(stdout);
    if output.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let output = output?;
    if status.success() {
        return Ok(output);
    }
    let diagnostics = diagnostics.join().expect("copying does not panic")?;
    let diagnostics = String::from_utf8_lossy(&diagnostics);
    let last_words = diagnostics.trim().lines().last().unwrap_or("it printed no reason");
    Err(failed(format!("the command failed ({status}): {last_words}")))
}

#[cfg(test)]
mod tests {
    use crate::Location;

    fn command(line: &str, allowed: bool) -> Location {
        Location::Command { line: line.into(), folder: "".into(), allowed }
    }

    #[test]
    fn a_command_runs_only_when_allowed() {
        assert_eq!(command("printf abc", true).open().unwrap().head(), b"abc");
        assert!(command("printf abc", false).open().unwrap_err().to_string().contains("--allow-commands"));
    }

    #[test]
    fn a_failure_in_any_stage_is_reported() {
        let error = command("(echo broken >&2; exit 3) | cat", true).open().unwrap_err();
        assert!(error.message().ends_with("3): broken"), "{error}");
    }
}
