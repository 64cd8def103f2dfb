//! Progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressStyle};
use shardpack_packer::Warning;
use shardpack_runtime::{Progress, Unit, format_size, lock, warning};

const BYTES_BAR: &str =
    "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
const FILES_BAR: &str = "{spinner} {human_pos} files";
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Shows a job's progress on stderr, and clears it away when dropped.
#[derive(Debug)]
pub struct ProgressBar {
    bar: indicatif::ProgressBar,
    /// When the last line was logged, if lines are wanted.
    logged: Option<Mutex<Instant>>,
}

impl ProgressBar {
    /// A bar that, if `quiet`, shows nothing but warnings.
    pub fn new(quiet: bool) -> Self {
        let bar = if quiet {
            indicatif::ProgressBar::hidden()
        } else {
            indicatif::ProgressBar::no_length()
        };
        let writes_log = !quiet && bar.is_hidden();
        let logged = writes_log.then(|| Mutex::new(Instant::now()));
        Self { bar, logged }
    }

    /// Prints a warning above the bar.
    fn warn(&self, message: &str) {
        self.bar.suspend(|| warning::print(message));
    }

    /// Prints a job's warnings, and clears the bar away.
    pub fn finish(&self, warnings: &[Warning]) {
        for warning in warnings {
            self.warn(&warning.message);
        }
        self.bar.finish_and_clear();
    }

    fn log_line(&self) -> String {
        let stage = self.bar.message();
        let done = self.bar.position();
        match self.bar.length() {
            Some(total) => format!(
                "{stage}: {} of {}, {}/s, {} left",
                format_size(done),
                format_size(total),
                format_size(self.bar.per_sec() as u64),
                HumanDuration(self.bar.eta())
            ),
            None => format!("{stage}: {done} files"),
        }
    }
}

impl Progress for ProgressBar {
    fn begin(&self, stage: &str, unit: Unit) {
        let (template, total) = match unit {
            Unit::Bytes(total) => (BYTES_BAR, Some(total)),
            _ => (FILES_BAR, None),
        };
        // Each call but this one draws. So the stage's name is a part of the style, and never
        // stands beside the bar of the stage before.
        let style = ProgressStyle::with_template(&format!("{stage} {template}"));
        self.bar.set_style(style.expect("stages are plain words"));
        self.bar.update(|state| {
            state.set_pos(0);
            state.set_len(total.unwrap_or(0));
        });
        if total.is_none() {
            self.bar.unset_length();
        }
        self.bar.reset();
        self.bar.set_message(stage.to_owned());
    }

    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
        if let Some(logged) = &self.logged {
            let mut logged = lock(logged);
            if logged.elapsed() >= LOG_INTERVAL {
                *logged = Instant::now();
                let _ = writeln!(io::stderr(), "{}", self.log_line());
            }
        }
    }

    fn note(&self, message: &str) {
        self.warn(message);
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
