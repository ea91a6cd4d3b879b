//! A person's shell in a repository, with a lease to work in.

use std::process::Command;

use end_to_end::{Bridge, Cli, Finished, Kind, binary, has_program};

/// What a script can use besides `$LEASE`. `inside` runs a script in the sandbox.
const FUNCTIONS: &str = r#"
hh() { "$HARNESS" --config "$HOME/../config.json" "$@"; }
inside() { hh run --lease "$LEASE" -n -- sh -ec "$1"; }
sync() { hh run --lease "$LEASE" -n --sync . --git -- true; }
commit() { echo "$2" > "$1"; git add -- "$1"; git commit -qm "$2"; }
"#;

const USER_CONFIG: &str = "\
[user]
name = Zoë O'Neil
email = zoe@example.com
[init]
defaultBranch = main
[protocol \"file\"]
allow = always
[uploadpack]
allowFilter = true
";

/// All that git says of a repository's state.
pub const STATE: &str = "git status --porcelain=v2 --branch --untracked-files=all; git ls-files --stage -v
    git diff; git diff --cached; git log --format='%H %P %s' 2>&1 || :; git describe --dirty 2>&1 || :
    git submodule status --recursive | cut -d'(' -f1; git config user.name; git config user.email";

pub struct Desk {
    pub cli: Cli,
    pub lease: String,
    _bridge: Bridge,
}

impl Desk {
    /// In the empty folder `work`. None if this machine can't run the test.
    pub fn on(kind: Kind) -> Option<Self> {
        let bridge = has_program("git").then(|| Bridge::start(kind, &[]))??;
        let cli = bridge.cli();
        std::fs::write(cli.path("home/.gitconfig"), USER_CONFIG).unwrap();
        std::fs::create_dir(cli.path("work")).unwrap();
        let lease = cli.ok(&["lease", "acquire"]).trim().to_owned();
        Some(Self { cli, lease, _bridge: bridge })
    }

    /// In a repository of two commits, the first of them tagged.
    pub fn with_history() -> Option<Self> {
        let desk = Self::on(Kind::Plain)?;
        desk.sh("git init -q; commit a one; git tag -am v1 v1; commit b two");
        Some(desk)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("{FUNCTIONS}{script}")]).current_dir(self.cli.path("work"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.cli.path("home")).env("TMPDIR", self.cli.path("tmp"));
        command.env("HARNESS", binary()).env("LEASE", &self.lease).env("STATE", STATE);
        command
    }

    /// With the lease's id as `LEASE` in what it printed.
    pub fn attempt(&self, script: &str) -> Finished {
        let Finished { code, stdout, stderr } = self.command(script).output().unwrap().into();
        let general = |text: String| text.replace(&self.lease, "LEASE");
        Finished { code, stdout: general(stdout), stderr: general(stderr) }
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let finished = self.attempt(script);
        assert_eq!(finished.code, Some(0), "{script}\n{}{}", finished.stdout, finished.stderr);
        finished.stdout
    }

    /// The stderr of a script that must fail.
    #[track_caller]
    pub fn refused(&self, script: &str) -> String {
        let finished = self.attempt(script);
        assert_ne!(finished.code, Some(0), "{script}\n{}{}", finished.stdout, finished.stderr);
        finished.stderr
    }

    /// The name and content of every file in or beside the working folder, `.git` included.
    pub fn files(&self) -> String {
        self.sh("cd ..; find . -path ./home -prune -o -path ./tmp -prune -o -type f -exec cksum {} + | sort")
    }

    /// Syncs, and checks that git says the same at both ends and that nothing here has changed.
    #[track_caller]
    pub fn sync_and_compare(&self) {
        let before = self.files();
        self.sh("sync");
        assert_eq!(self.files(), before);
        assert_eq!(self.sh(r#"inside "$STATE""#), self.sh(STATE));
        self.sh("inside 'git fsck --no-dangling'");
    }
}
