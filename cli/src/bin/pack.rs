//! `shardpack pack` as a command of its own.

fn main() -> std::process::ExitCode {
    shardpack::run_pack(std::env::args_os().skip(1)).into()
}
