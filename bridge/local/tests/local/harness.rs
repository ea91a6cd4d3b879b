//! Runs each test with bubblewrap and without, a few at a time.

use std::process::ExitCode;
use std::sync::Mutex;

use crate::fixture::{Setup, bubblewrap_works};

pub type Test = (&'static str, fn(Setup));

/// Lists the functions of a module as its `TESTS`.
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[$crate::harness::Test] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use tests;

pub fn run(tests: &[Test]) -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if args.iter().any(|arg| arg == "--list" || arg == "--ignored") {
        return ExitCode::SUCCESS;
    }
    let filter = args.first().filter(|arg| !arg.starts_with('-')).map_or("", String::as_str);
    let modes = if bubblewrap_works() { &[false, true][..] } else { &[false] };
    if modes.len() == 1 {
        println!(
            "skipped: the tests under bubblewrap, which does not work here (apt install bubblewrap)"
        );
    }
    let chosen = tests.iter().filter(|(name, _)| name.contains(filter));
    let queue =
        Mutex::new(chosen.flat_map(|test| modes.iter().map(move |isolated| (test, *isolated))));
    let next = || queue.lock().unwrap().next();
    let work = || {
        let failed = std::iter::from_fn(next).filter(|((name, test), isolated)| {
            let passed = std::panic::catch_unwind(|| test(Setup::new(*isolated))).is_ok();
            let mode = if *isolated { "bubblewrap" } else { "no isolation" };
            println!("test {name} ({mode}) ... {}", if passed { "ok" } else { "FAILED" });
            !passed
        });
        failed.count()
    };
    let failed: usize = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(work)).map(|worker| worker.join().unwrap()).iter().sum()
    });
    println!("\ntest result: {failed} failed\n");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
