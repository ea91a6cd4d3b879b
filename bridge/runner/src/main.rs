//! The runner alone, as it goes into the container image.

fn main() -> std::process::ExitCode {
    bridge_runner::main(std::env::args_os().skip(1))
}
