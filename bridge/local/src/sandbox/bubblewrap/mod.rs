//! What a sandbox sees under bubblewrap, and whether bubblewrap works here.

pub mod etc;
mod fix;
mod listing;
mod places;
mod ssh;
mod survey;
pub mod system;
mod trial;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bridge_runner::DEFAULT_PATH;
use bridge_wire::egress::gateway::resolver_config;

use self::places::Place;
use self::survey::{Survey, Surveyor};
use self::system::{SYSTEM, is_system};
use self::trial::Trial;
use super::folder::ROOT;
use super::mounts::View;
use super::plan::{HOST_NAME, Plan};
use super::{cgroup, programs};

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
    /// Whether it can bound a folder in memory, as it can from 0.7.
    has_sizes: bool,
    trial: Option<Trial>,
    surveyor: Surveyor,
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
        let program = programs::on_path("bwrap").ok_or_else(fix::for_missing)?;
        let private = private_folders(state_dir);
        let surveyor = Surveyor::new(state_dir, &private, is_private);
        let trial = is_private.then(|| Trial::of(&program, state_dir)).flatten();
        let mut found = Self { program, private, has_sizes: true, trial, surveyor };
        if found.trial.as_ref().is_some_and(Trial::has_passed) {
            return Ok(found);
        }
        if found.try_out().is_ok() {
            found.trial.as_ref().inspect(|trial| trial.note_pass());
        } else {
            found.has_sizes = false;
            found.try_out().map_err(|problem| fix::for_forbidden(&problem))?;
        }
        Ok(found)
    }

    /// Has the next bridge try it again, since a sandbox did not start.
    pub fn doubt(&self) {
        self.trial.as_ref().inspect(|trial| trial.forget());
    }

    fn try_out(&self) -> Result<(), String> {
        let mut arguments = Arguments::default();
        confine(&mut arguments, Path::new("/etc"));
        if self.has_sizes {
            bound_shared_memory(&mut arguments, 1 << 20);
        }
        let mut command = Command::new(&self.program);
        command.args(arguments.words).args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null());
        match command.output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")),
            Err(error) => Err(error.to_string()),
        }
    }

    /// The command line that runs `runner` with the `folder`'s root as its own. The plan is given
    /// the copy of `/etc` that it shows.
    pub async fn command(
        &self,
        folder: &Path,
        runner: &Path,
        plan: &mut Plan,
        view: &View,
    ) -> io::Result<Vec<OsString>> {
        let Survey { stamps, shown, ssh_files } = self.surveyor.take().await?;
        let etc = etc::copy(
            &plan.state_dir,
            &stamps,
            &self.private,
            &own_files(!plan.has_machines_ports),
        )?;
        let etc = plan.system_files.insert(etc);
        let mut arguments = Arguments::default();
        arguments.words.push(self.program.clone().into());
        arguments.add("--bind", &[&folder.join(ROOT), &"/"]);
        confine(&mut arguments, etc);
        match plan.has_machines_ports {
            true => arguments.add("--share-net", &[]),
            false => arguments.add("--hostname", &[&HOST_NAME]),
        }
        if self.has_sizes {
            bound_shared_memory(&mut arguments, plan.shared_memory_bytes());
        } else {
            // On the disk it is bounded with the sandbox's other files.
            let stand_in = folder.join("shared-memory");
            fs::create_dir_all(&stand_in)?;
            arguments.add("--bind", &[&stand_in, &"/dev/shm"]);
        }
        arguments.add("--remount-ro", &[&"/dev"]);
        for (file, place) in &shown.linked {
            arguments.add("--ro-bind-try", &[file, place]);
        }
        for (number, (path, content)) in ssh_files.into_iter().enumerate() {
            if let Some(place) = shown.place(&path).filter(|it| !it.starts_with("/etc")) {
                let copy = folder.join(format!("file-{number}"));
                system::write_public(&copy, &content)?;
                arguments.add("--ro-bind", &[&copy, &place]);
            }
        }
        self.hide_private_folders(&mut arguments);
        for (link, place) in cgroup::places(folder, plan) {
            arguments.add("--ro-bind-try", &[&link, &place]);
            // The keeper has yet to make the link.
            arguments.places.push((place, Place::Folder));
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

    fn hide_private_folders(&self, arguments: &mut Arguments) {
        let is_shown = |path: &&PathBuf| is_system(path) && !path.starts_with("/etc");
        let mut hidden: Vec<_> = self.private.iter().filter(is_shown).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        hidden.into_iter().for_each(|path| arguments.add("--tmpfs", &[path]));
    }
}

/// The user's home and the state folder, which no sandbox sees even in a folder of the system.
pub fn private_folders(state_dir: &Path) -> Vec<PathBuf> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    // Some system accounts have a folder of programs for a home.
    let home =
        home.filter(|home| !DEFAULT_PATH.split(':').any(|it| Path::new(it).starts_with(home)));
    home.into_iter().chain([state_dir.into()]).collect()
}

fn bound_shared_memory(arguments: &mut Arguments, bytes: u64) {
    arguments.add("--perms", &[&"1777"]);
    arguments.add("--size", &[&bytes.to_string()]);
    arguments.add("--tmpfs", &[&"/dev/shm"]);
}

/// The namespaces, and the system's folders.
fn confine(arguments: &mut Arguments, etc: &Path) {
    for flag in
        ["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"]
    {
        arguments.add(flag, &[]);
    }
    for (option, value) in [("--uid", ID), ("--gid", ID), ("--cap-drop", "ALL"), ("--chdir", "/")] {
        arguments.add(option, &[&value]);
    }
    arguments.add("--ro-bind", &[&etc, &"/etc"]);
    for path in SYSTEM.into_iter().filter(|path| *path != "/etc") {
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

/// The files in `/etc` of which a sandbox gets its own version.
fn own_files(has_own_network: bool) -> Vec<(&'static str, String)> {
    let root = "root:x:0:";
    let nobody = "nobody:x:65534:";
    let shell = bridge_runner::shell();
    let users = format!(
        "{root}0::/root:/bin/sh\n{USER}:x:{ID}:{ID}::{HOME}:{shell}\n{nobody}65534::/:/bin/false\n"
    );
    let groups = format!("{root}\n{USER}:x:{ID}:\n{nobody}\n");
    let mut files = vec![("passwd", users), ("group", groups)];
    if has_own_network {
        // The gateway answers for the names that this machine lists.
        let hosts = format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {HOST_NAME}\n");
        files.extend([("hosts", hosts), ("resolv.conf", resolver_config())]);
    }
    files
}
