//! Runs a program that prints a token, such as a cloud's own command.

use std::io::{self, ErrorKind, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use shardpack_runtime::to_text;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::source::Failure;

/// Asking spares the process a handler for SIGCHLD, which belongs to the program that hosts us.
const POLL: Duration = Duration::from_millis(10);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// What the program printed. It is [`Failure::Absent`] if it is not installed, and
/// [`Failure::Refused`], with what it wrote to stderr, if it fails.
pub(crate) async fn run_command(mut command: Command, limit: Duration) -> Result<Vec<u8>, Failure> {
    let program = command.get_program().to_string_lossy().into_owned();
    let cannot_run = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => Failure::Absent(format!("{program} is not installed")),
        _ => Failure::Refused(format!("{program} cannot be run: {error}")),
    };
    let too_slow = || Failure::Transient(format!("{program} took more than {limit:?}"));

    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Running(command.spawn().map_err(cannot_run)?);
    let stdout = read_all(child.0.stdout.take());
    let stderr = read_all(child.0.stderr.take());
    let deadline = Instant::now() + limit;
    let status = loop {
        if let Some(status) = child.0.try_wait().map_err(cannot_run)? {
            break status;
        }
        if Instant::now() > deadline {
            return Err(too_slow());
        }
        sleep(POLL).await;
    };

    // A process that the program left behind may hold its pipes open.
    let wanted = if status.success() { stdout } else { stderr };
    let printed = timeout(limit, wanted).await.map_err(|_| too_slow())?;
    let printed = printed.unwrap_or_default();
    if status.success() {
        return Ok(printed);
    }
    let reason = to_text(&printed);
    Err(Failure::Refused(format!(
        "{program} failed ({status}): {}",
        reason.trim()
    )))
}

fn read_all(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<Vec<u8>> {
    spawn_blocking(move || {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            // What came before an error is all that there is to show.
            let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        }
        bytes
    })
}

/// Ends the program when nobody waits for it any longer.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
