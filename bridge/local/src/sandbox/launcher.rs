//! Lays out a sandbox's folder, and says what to run in it.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bridge_runner::DEFAULT_PATH;
use bridge_runner::keeper::ROOT;

use super::bubblewrap::{self, Bubblewrap, HOME, USER};
use crate::{Isolation, Lifetime, Options, StartError};

pub struct Launcher {
    program: PathBuf,
    leading: Vec<OsString>,
    /// Or why there is none.
    pub bubblewrap: Result<Bubblewrap, String>,
    tied: bool,
}

impl Launcher {
    pub fn new(options: &Options, state_dir: &Path) -> Result<Self, StartError> {
        let none = || StartError::Runner(io::Error::other("none was given"));
        let (program, leading) = options.runner.split_first().ok_or_else(none)?;
        let program = bubblewrap::on_path(program).unwrap_or(program.into());
        let bubblewrap = match options.isolation {
            Isolation::None => {
                Err("bubblewrap is turned off; install it and leave the isolation on `auto`".into())
            }
            Isolation::Auto => Bubblewrap::find(state_dir),
            Isolation::Bubblewrap => {
                Ok(Bubblewrap::find(state_dir).map_err(StartError::Bubblewrap)?)
            }
        };
        Ok(Self {
            program: program.canonicalize().map_err(StartError::Runner)?,
            leading: leading.into(),
            bubblewrap,
            tied: options.lifetime == Lifetime::Process,
        })
    }

    /// What to tell the user where there is no isolation.
    pub fn warning(&self) -> Option<String> {
        let reason = self.bubblewrap.as_ref().err()?;
        Some(format!(
            "nothing is isolated, so commands can read and change all that you can: {reason}"
        ))
    }

    /// Fills an empty `folder`, and returns the command for its keeper. Nothing of the user's
    /// environment goes with it, except their name and `PATH` where there is no isolation.
    pub fn prepare(&self, folder: &Path, internet: bool) -> io::Result<Command> {
        let root = folder.join(ROOT);
        let home = root.join(&HOME[1..]);
        fs::create_dir_all(&home)?;
        fs::create_dir(root.join("workspace"))?;
        for shared in ["tmp", "var/tmp"].map(|name| root.join(name)) {
            fs::create_dir_all(&shared)?;
            fs::set_permissions(shared, fs::Permissions::from_mode(0o1777))?;
        }
        let mut keeper = Command::new(&self.program);
        keeper
            .current_dir("/")
            .env_clear()
            .env("LANG", "C.UTF-8")
            .env("SHELL", bubblewrap::shell());
        keeper
            .args(&self.leading)
            .arg("--keep")
            .arg(folder)
            .args(self.tied.then_some("--tied"))
            .arg("--");
        if let Ok(bubblewrap) = &self.bubblewrap {
            keeper.args(bubblewrap.command(folder, &self.program, internet)?).args(&self.leading);
            keeper.envs([
                ("PATH", DEFAULT_PATH),
                ("HOME", HOME),
                ("USER", USER),
                ("LOGNAME", USER),
            ]);
        } else {
            keeper.arg(&self.program).args(&self.leading).arg("--root").arg(&root);
            keeper
                .env("PATH", bubblewrap::user_path())
                .env("HOME", home)
                .env("TMPDIR", root.join("tmp"));
            keeper.envs(
                ["USER", "LOGNAME"].into_iter().filter_map(|it| Some((it, std::env::var_os(it)?))),
            );
        }
        keeper.args(["--listen", "stdin"]);
        Ok(keeper)
    }
}
