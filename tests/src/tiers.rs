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

/// A program from the Debian package of the same name.
pub fn has_program(name: &str) -> bool {
    available(
        succeeds("sh", &["-c", "command -v \"$0\"", name]),
        name,
        &format!("run `apt install {name}`"),
    )
}
