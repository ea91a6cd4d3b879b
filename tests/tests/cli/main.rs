//! The command line, as a person uses it.

mod background;
mod bounds;
mod caps;
mod detached;
mod files;
mod init;
mod inspection;
mod isolation;
mod landlock;
mod leases;
mod probe;
mod round_trip;
mod run;
mod shape;
mod shell;
mod sleep;
mod tools;
mod trial;
mod usage;

use std::io::Read;
use std::process::Child;

use end_to_end::Cli;

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Runs a line that must fail, with `cause` on stderr.
#[track_caller]
fn refused(cli: &Cli, line: &str, cause: &str) {
    let finished = cli.run(&words(line));
    assert!(finished.code != Some(0) && finished.stderr.contains(cause), "{line}: {finished:?}");
}

/// Reads a child's stdout until it includes `wanted`.
fn read_until(child: &mut Child, wanted: &str) -> String {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(wanted) {
        let mut byte = [0];
        assert_eq!(
            child.stdout.as_mut().unwrap().read(&mut byte).unwrap(),
            1,
            "the output ended without {wanted:?}"
        );
        seen.push(byte[0]);
    }
    String::from_utf8(seen).unwrap()
}

/// A number of seconds to sleep for, by which one test's processes can be told from all others.
fn marker() -> String {
    format!("600.{}", fastrand::u32(1_000_000_000..))
}
