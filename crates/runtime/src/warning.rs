//! Trouble that is worth telling but that ends nothing, such as a cache that cannot be written.

use std::io::{self, Write};
use std::sync::OnceLock;

static HOOK: OnceLock<fn(&str)> = OnceLock::new();

/// Sets the function that takes warnings, from any thread, in place of stderr. Only the first call
/// counts.
pub fn set_hook(hook: fn(&str)) {
    let _ = HOOK.set(hook);
}

/// What is done with a warning if there is no hook.
pub fn print(message: &str) {
    let _ = writeln!(io::stderr(), "warning: {message}");
}

/// Hands a warning to the hook.
pub fn report(message: &str) {
    HOOK.get().copied().unwrap_or(print)(message);
}
