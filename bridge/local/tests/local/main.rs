//! The real bridge, as a process of its own. This program is that bridge, and its runner too.

#[cfg(target_os = "linux")]
#[path = "../../../runner/tests/support/client.rs"]
mod client;
#[cfg(target_os = "linux")]
mod fixture;
#[cfg(target_os = "linux")]
mod harness;
#[cfg(target_os = "linux")]
mod isolation;
#[cfg(target_os = "linux")]
mod leases;
#[cfg(target_os = "linux")]
mod survival;

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("as-runner") => bridge_local::runner_main(std::env::args_os().skip(2)),
        Some("as-bridge") => fixture::serve(),
        _ => harness::run(&[isolation::TESTS, leases::TESTS, survival::TESTS].concat()),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
