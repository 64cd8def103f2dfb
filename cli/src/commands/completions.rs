use clap::Command;
use clap_complete::{Shell, generate};
use serde_json::json;

use crate::console::{Console, Outcome};

/// Print a script that completes this command's arguments in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(shardpack completions bash)
  shardpack completions fish > ~/.config/fish/completions/shardpack.fish")]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(
    args: Args,
    console: &mut Console,
    [mut shardpack, mut pack]: [Command; 2],
) -> Outcome {
    let mut script = Vec::new();
    generate(args.shell, &mut shardpack, "shardpack", &mut script);
    // The other shells' scripts have a header that allows one command in a file.
    if matches!(args.shell, Shell::Bash | Shell::Fish) {
        generate(args.shell, &mut pack, "pack", &mut script);
    }
    let document = json!({"script": String::from_utf8_lossy(&script)});
    console.show(&document, |_, out| out.write_all(&script))
}
