//! The real bridge, as a process of its own. This program is that bridge, and its runner too.

cfg_select! {
    target_os = "linux" => {
        #[path = "../../../runner/tests/support/client.rs"]
        mod client;
        mod fixture;
        mod harness;
        mod isolation;
        mod leases;
        mod old_routes;
        mod survival;

        fn main() -> std::process::ExitCode {
            match std::env::args().nth(1).as_deref() {
                Some("as-runner") => bridge_runner::main(std::env::args_os().skip(2)),
                Some("as-bridge") => fixture::serve(),
                _ => harness::run(&[isolation::TESTS, leases::TESTS, old_routes::TESTS, survival::TESTS].concat()),
            }
        }
    }
    _ => {
        fn main() {}
    }
}
