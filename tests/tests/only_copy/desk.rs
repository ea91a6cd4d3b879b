//! A person in a small repository, with the bridge on this machine or one that a config names.

use std::process::Command;

use end_to_end::{Bridge, Cli, Finished, Kind, binary, has_bubblewrap, has_program};
use serde_json::Value;

/// How soon a bridge notices that a holder has gone.
const HOLD: (&str, &str) = ("LEASE_HOLD", "3s");

pub struct Desk {
    pub cli: Cli,
    pub bridge: Option<Bridge>,
    /// Whether a holder that has gone is noticed within seconds.
    is_impatient: bool,
}

impl Desk {
    /// With no config. None if this machine can't run the test.
    pub fn local() -> Option<Self> {
        (has_bubblewrap() && has_program("git")).then(|| Self::with(Cli::default(), None, false))
    }

    pub fn on(kind: Kind) -> Option<Self> {
        let bridge = has_program("git").then(|| Bridge::start(kind, &[]))??;
        Some(Self::with(bridge.cli(), Some(bridge), false))
    }

    /// With no config, or on `kind` of bridge.
    pub fn impatient(kind: Option<Kind>) -> Option<Self> {
        let bridge = match kind {
            Some(kind) => Some(Bridge::start(kind, &[HOLD])?),
            None => None,
        };
        let cli = bridge.as_ref().map_or_else(Cli::default, Bridge::cli);
        (has_bubblewrap() && has_program("git")).then(|| Self::with(cli, bridge, true))
    }

    fn with(cli: Cli, bridge: Option<Bridge>, is_impatient: bool) -> Self {
        let config = "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n";
        std::fs::write(cli.path("home/.gitconfig"), config).unwrap();
        std::fs::create_dir(cli.path("work")).unwrap();
        let desk = Self { cli, bridge, is_impatient };
        desk.sh(
            "git init -q; echo one > a; echo /out > .gitignore; git add -A; git commit -qm One",
        );
        desk
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.cli.command(arguments);
        command.current_dir(self.cli.path("work")).envs(self.is_impatient.then_some(HOLD));
        command.env("KEY", "a-made-up-key-for-tests");
        command
    }

    /// The stdout of an invocation that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let finished: Finished = self.command(arguments).output().unwrap().into();
        assert_eq!(finished.code, Some(0), "{arguments:?}: {finished:#?}");
        finished.stdout
    }

    /// The live leases, under `leases`, and the saved work, under `saved`.
    pub fn listed(&self, which: &str) -> Vec<Value> {
        let page: Value = serde_json::from_str(&self.ok(&["--json", "lease", "list"])).unwrap();
        page[which].as_array().unwrap().clone()
    }

    /// What a script that must succeed prints on both streams, with `LEASE` for each generated id.
    /// It has `hh` for the program.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let options = self.cli.options.join(" ");
        let script = format!("exec 2>&1; hh() {{ \"$HARNESS\" {options} \"$@\"; }}\n{script}");
        shell.args(["-ec", &script]).current_dir(self.cli.path("work")).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HARNESS", binary());
        shell.env("HOME", self.cli.path("home")).env("TMPDIR", self.cli.path("tmp"));
        let Finished { code, stdout, .. } = shell.output().unwrap().into();
        assert_eq!(code, Some(0), "{script}\n{stdout}");
        let mut parts = stdout.split("pc-cli-");
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| text + "LEASE" + &part[8..])
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let page = self.cli.run(&["--json", "lease", "list"]).stdout;
        let page: Value = serde_json::from_str(&page).unwrap_or_default();
        for lease in page["leases"].as_array().into_iter().flatten() {
            self.cli.run(&["lease", "destroy", "--force", lease["id"].as_str().unwrap()]);
        }
    }
}

pub fn on_each_bridge(test: impl Fn(Desk)) {
    [Desk::local(), Desk::on(Kind::Workerd)].into_iter().flatten().for_each(test);
}
