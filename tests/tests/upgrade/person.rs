//! The command line, for the person who made the fixtures. Their records name paths in `/home/me`,
//! so it runs under bubblewrap, with a temporary folder in that place.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use end_to_end::{Bridge, Cli, Finished, binary};

pub struct Person(Cli);

impl Person {
    pub fn using(bridge: &Bridge) -> Self {
        let person = Self(bridge.cli());
        fs::create_dir(person.path("tmp")).unwrap();
        person
    }

    /// A path in their home.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path("home").join(name)
    }

    /// Runs it in a folder of their home.
    pub fn run_in(&self, folder: &str, arguments: &[&str]) -> Finished {
        let mut command = Command::new("bwrap");
        command.args(["--dev-bind", "/", "/", "--tmpfs", "/home"]);
        command.arg("--bind").arg(self.path("")).arg("/home/me");
        command.arg("--ro-bind").arg(binary()).arg("/home/host-harness");
        command.arg("--ro-bind").arg(self.0.path("config.json")).arg("/home/config.json");
        command.args(["--chdir", &format!("/home/me/{folder}")]);
        command.args(["/home/host-harness", "--config", "/home/config.json"]).args(arguments);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", "/home/me").env("TMPDIR", "/home/me/tmp");
        command.stdin(Stdio::null()).output().unwrap().into()
    }

    /// The stdout of an invocation that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let finished = self.run_in("", arguments);
        assert_eq!(finished.code, Some(0), "{arguments:?}: {finished:#?}");
        finished.stdout
    }

    /// The stdout of a script that must succeed in a lease.
    #[track_caller]
    pub fn sh(&self, lease: &str, script: &str) -> String {
        self.ok(&["run", "--lease", lease, "--", "sh", "-ec", script])
    }
}
