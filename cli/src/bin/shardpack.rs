//! The `shardpack` command.

fn main() -> std::process::ExitCode {
    shardpack::run(std::env::args_os().skip(1)).into()
}
