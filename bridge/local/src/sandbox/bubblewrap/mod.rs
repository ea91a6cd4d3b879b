//! What a sandbox sees under bubblewrap, and whether bubblewrap works here.

mod places;
mod ssh;
pub mod system;
mod trial;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bridge_runner::DEFAULT_PATH;
use bridge_wire::spec::Network;

use self::places::Place;
use self::system::{SYSTEM, Shown, is_system};
use self::trial::Trial;
use super::folder::ROOT;
use super::mounts::View;
use super::plan::Plan;
use super::{cgroup, pasta, programs};

pub const USER: &str = "sandbox";
pub const HOME: &str = "/home/sandbox";
/// Never root, or `tar` and its like would try to give files to users that don't exist here.
const ID: &str = "1000";
/// Where the runner's program appears, wherever it really is.
const RUNNER: &str = "/.evermore/runner";

pub struct Bubblewrap {
    program: PathBuf,
    /// The user's home and the state folder.
    private: Vec<PathBuf>,
    pub closes_network: bool,
    trial: Option<Trial>,
}

#[derive(Default)]
struct Arguments {
    words: Vec<OsString>,
    /// What they have bubblewrap make in the sandbox's root.
    places: Vec<(PathBuf, Place)>,
}

impl Arguments {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        let paths: Vec<_> = values.iter().map(|value| Path::new(value.as_ref())).collect();
        self.places.extend(Place::of(option, &paths));
        self.words.push(option.into());
        self.words.extend(paths.into_iter().map(Into::into));
    }
}

impl Bubblewrap {
    /// Finds bubblewrap and tries it. A private bridge, which starts for each command, trusts a note
    /// that it has worked. The error ends a sentence, and has the fix.
    pub fn find(state_dir: &Path, is_private: bool) -> Result<Self, String> {
        let program = programs::on_path("bwrap").ok_or(
            "bubblewrap is not installed; get it with `apt install bubblewrap`, \
             `dnf install bubblewrap` or from conda-forge",
        )?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        // Some system accounts have a folder of programs for a home.
        let home =
            home.filter(|home| !DEFAULT_PATH.split(':').any(|it| Path::new(it).starts_with(home)));
        let private = home.into_iter().chain([state_dir.into()]).collect();
        let trial = is_private.then(|| Trial::of(&program, state_dir)).flatten();
        let mut found = Self { program, private, closes_network: true, trial };
        if found.trial.as_ref().is_some_and(Trial::has_passed) {
            return Ok(found);
        }
        if found.try_out(false).is_ok() {
            found.trial.as_ref().inspect(|trial| trial.note_pass());
        } else {
            found.closes_network = false;
            found.try_out(true).map_err(|problem| {
                format!(
                    "bubblewrap does not work here ({problem}); allow unprivileged user \
                     namespaces, which containers and AppArmor often forbid"
                )
            })?;
        }
        Ok(found)
    }

    /// Has the next bridge try it again, since a sandbox did not start.
    pub fn doubt(&self) {
        self.trial.as_ref().inspect(|trial| trial.forget());
    }

    fn try_out(&self, internet: bool) -> Result<(), String> {
        let mut arguments = Arguments::default();
        confine(&mut arguments, internet);
        let mut command = Command::new(&self.program);
        command.args(arguments.words).args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null());
        match command.output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")),
            Err(error) => Err(error.to_string()),
        }
    }

    /// The command line that runs `runner` with the `folder`'s root as its own.
    pub fn command(
        &self,
        folder: &Path,
        runner: &Path,
        plan: &Plan,
        network: Network,
        view: &View,
    ) -> io::Result<Vec<OsString>> {
        let mut arguments = Arguments::default();
        arguments.words.push(self.program.clone().into());
        arguments.add("--bind", &[&folder.join(ROOT), &"/"]);
        // For a private network, the keeper has made the namespace that is shared here.
        confine(&mut arguments, network != Network::None);
        let shown = Shown::new(&SYSTEM, Path::new("/etc"));
        for (file, place) in &shown.linked {
            arguments.add("--ro-bind-try", &[file, place]);
        }
        for (number, (path, content)) in rewritten_files(network).into_iter().enumerate() {
            if let Some(place) = shown.place(&path).filter(|_| path.is_file()) {
                let copy = folder.join(format!("file-{number}"));
                system::write_public(&copy, &content)?;
                arguments.add("--ro-bind", &[&copy, &place]);
            }
        }
        self.hide_secrets(&mut arguments);
        if plan.limits.is_some() {
            for (link, place) in cgroup::places(folder) {
                arguments.add("--ro-bind-try", &[&link, &place]);
                // The keeper has yet to make the link.
                arguments.places.push((place, Place::Folder));
            }
        }
        for mount in &view.mounts {
            let option = if mount.writable { "--bind" } else { "--ro-bind" };
            arguments.add(option, &[&mount.host, &mount.inside]);
        }
        view.covered.iter().for_each(|path| arguments.add("--tmpfs", &[path]));
        arguments.add("--ro-bind", &[&runner, &RUNNER]);
        arguments.add("--", &[&RUNNER]);
        if plan.resumes {
            places::make_room(&folder.join(ROOT), &arguments.places, Path::new(RUNNER))?;
        }
        Ok(arguments.words)
    }

    fn hide_secrets(&self, arguments: &mut Arguments) {
        let mut hidden: Vec<_> =
            self.private.iter().filter(|path| is_system(path)).cloned().collect();
        system::find_secrets(Path::new("/etc"), 2, &mut hidden);
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        for path in hidden {
            match path.is_dir() {
                true => arguments.add("--tmpfs", &[&path]),
                false => arguments.add("--ro-bind", &[&"/dev/null", &path]),
            }
        }
    }
}

/// The namespaces, and the system's folders.
fn confine(arguments: &mut Arguments, internet: bool) {
    for flag in
        ["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"]
    {
        arguments.add(flag, &[]);
    }
    if internet {
        arguments.add("--share-net", &[]);
    }
    for (option, value) in [("--uid", ID), ("--gid", ID), ("--cap-drop", "ALL"), ("--chdir", "/")] {
        arguments.add(option, &[&value]);
    }
    for path in SYSTEM {
        // Such as `/bin`, where it is a link to `usr/bin`.
        let is_at_top = Path::new(path).parent() == Some(Path::new("/"));
        let link = fs::read_link(path).ok().filter(|_| is_at_top);
        match link.map(|it| Path::new("/").join(it)).filter(|target| is_system(target)) {
            Some(target) => {
                arguments.add("--symlink", &[&target.strip_prefix("/").unwrap_or(&target), &path])
            }
            None => arguments.add("--ro-bind-try", &[&path, &path]),
        }
    }
    arguments.add("--proc", &[&"/proc"]);
    arguments.add("--dev", &[&"/dev"]);
}

/// The system files of which a sandbox gets its own version.
fn rewritten_files(network: Network) -> Vec<(PathBuf, Vec<u8>)> {
    let root = "root:x:0:";
    let nobody = "nobody:x:65534:";
    let shell = bridge_runner::shell();
    let users = format!(
        "{root}0::/root:/bin/sh\n{USER}:x:{ID}:{ID}::{HOME}:{shell}\n{nobody}65534::/:/bin/false\n"
    );
    let groups = format!("{root}\n{USER}:x:{ID}:\n{nobody}\n");
    let mut files =
        vec![("/etc/passwd".into(), users.into()), ("/etc/group".into(), groups.into())];
    if network == Network::Private {
        let outside = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        files.push(("/etc/resolv.conf".into(), pasta::resolver_config(&outside).into()));
    }
    files.extend(ssh::included_files(Path::new("/etc/ssh")));
    files
}
