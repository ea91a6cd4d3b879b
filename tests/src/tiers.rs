//! Which tests can run on this machine. Each of these says so when one can't, and in CI fails.

use std::io::Write;
use std::process::Command;

use crate::root;

fn available(works: bool, what: &str, how: &str) -> bool {
    if !works {
        let message = format!(
            "SKIPPED {}: it needs {what}; {how}",
            std::thread::current().name().unwrap_or("a test")
        );
        assert!(std::env::var_os("CI").is_none(), "{message}");
        // Past the test runner's capture, which shows nothing of a test that passes.
        _ = writeln!(std::io::stderr(), "{message}");
    }
    works
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    Command::new(program).args(arguments).output().is_ok_and(|output| output.status.success())
}

pub fn has_bubblewrap() -> bool {
    let works =
        succeeds("bwrap", &["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]);
    available(works, "bubblewrap", "run `apt install bubblewrap`")
}

/// The version of Landlock that came with Linux 6.12.
pub fn has_landlock() -> bool {
    // Asks `landlock_create_ruleset` for its version. The call has this number on every processor.
    let works = succeeds("perl", &["-e", "exit(syscall(444, 0, 0, 1) < 6)"]);
    available(works, "Landlock", "run it on Linux 6.12 or later")
}

/// Node 24, and the packages that `npm ci` installs at the root.
pub fn has_node() -> bool {
    let works =
        succeeds("node", &["-e", "process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)"])
            && root().join("node_modules/workerd").exists();
    available(
        works,
        "Node 24 and the npm packages",
        "put Node 24 on PATH and run `cargo xtask test`",
    )
}

/// An image with bash, Node, git, Python, make and gcc.
pub const DEBIAN_IMAGE: &str = "evermore-test/debian";
/// An image of one static program, which like Alpine has no glibc and no bash.
pub const BUSYBOX_IMAGE: &str = "evermore-test/busybox";

/// The `DOCKER_HOST` of the tests' own engine, which has those two images and no route out. A test
/// never uses any other engine.
pub fn docker_host() -> Option<String> {
    let host = std::env::var("EVERMORE_TEST_DOCKER").ok();
    available(
        host.is_some(),
        "the tests' Docker engine",
        "run `sudo tests/docker/engine`, and set EVERMORE_TEST_DOCKER to what it prints",
    );
    host
}

/// For a test that plays a machine with several users.
pub fn is_root() -> bool {
    available(rustix::process::geteuid().is_root(), "root", "run it with sudo")
}

pub fn has_grpc() -> bool {
    let works = succeeds("/usr/bin/python3", &["-c", "import grpc"]);
    available(works, "gRPC for Python", "run `apt install python3-grpcio`")
}

/// A program from a Debian package.
pub fn has_program(name: &str) -> bool {
    available(
        succeeds("sh", &["-c", "command -v \"$0\"", name]),
        name,
        "`.ci/run` names its package",
    )
}
