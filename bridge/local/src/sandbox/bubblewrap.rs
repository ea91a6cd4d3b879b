//! What a sandbox sees under bubblewrap, and whether bubblewrap works here.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use bridge_runner::DEFAULT_PATH;
use bridge_runner::keeper::ROOT;
use rustix::fs::{Access, access};

pub const USER: &str = "sandbox";
pub const HOME: &str = "/home/sandbox";
/// Never root, or `tar` and its like would try to give files to users that don't exist here.
const ID: &str = "1000";
/// Where the runner's program appears, wherever it really is.
const RUNNER: &str = "/.evermore/runner";
/// Shown read-only, where they exist.
const SYSTEM: [&str; 11] = [
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/sys/devices/system/cpu",
    "/var/lib/ca-certificates",
];

pub struct Bubblewrap {
    program: PathBuf,
    /// The user's home and the state folder.
    private: Vec<PathBuf>,
    pub closes_network: bool,
}

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        self.0.push(option.into());
        self.0.extend(values.iter().map(|value| value.as_ref().into()));
    }
}

impl Bubblewrap {
    /// Finds bubblewrap and tries it. The error ends a sentence, and has the fix.
    pub fn find(state_dir: &Path) -> Result<Self, String> {
        let program = on_path("bwrap".as_ref()).ok_or(
            "bubblewrap is not installed; get it with `apt install bubblewrap`, \
             `dnf install bubblewrap` or from conda-forge",
        )?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        // Some system accounts have a folder of programs for a home.
        let home =
            home.filter(|home| !DEFAULT_PATH.split(':').any(|it| Path::new(it).starts_with(home)));
        let private = home.into_iter().chain([state_dir.into()]).collect();
        let mut found = Self { program, private, closes_network: true };
        if found.try_out(false).is_err() {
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

    fn try_out(&self, internet: bool) -> Result<(), String> {
        let mut arguments = Arguments::default();
        confine(&mut arguments, internet);
        let mut command = Command::new(&self.program);
        command.args(arguments.0).args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null());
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
        internet: bool,
    ) -> io::Result<Vec<OsString>> {
        let mut arguments = Arguments(vec![self.program.clone().into()]);
        arguments.add("--bind", &[&folder.join(ROOT), &"/"]);
        confine(&mut arguments, internet);
        let (root, nobody) = ("root:x:0:", "nobody:x:65534:");
        let users = format!(
            "{root}0::/root:/bin/sh\n{USER}:x:{ID}:{ID}::{HOME}:{}\n{nobody}65534::/:/bin/false\n",
            shell()
        );
        for (name, content) in
            [("passwd", users), ("group", format!("{root}\n{USER}:x:{ID}:\n{nobody}\n"))]
        {
            fs::write(folder.join(name), content)?;
            let inside = Path::new("/etc").join(name);
            if inside.is_file() && !inside.is_symlink() {
                arguments.add("--ro-bind", &[&folder.join(name), &inside]);
            }
        }
        if let Some(target) = link_target("/etc/resolv.conf").filter(|it| !is_system(it)) {
            arguments.add("--ro-bind-try", &[&"/etc/resolv.conf", &target]);
        }
        let mut hidden: Vec<_> =
            self.private.iter().filter(|path| is_system(path)).cloned().collect();
        find_secrets(Path::new("/etc"), 2, &mut hidden);
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        for path in hidden {
            match path.is_dir() {
                true => arguments.add("--tmpfs", &[&path]),
                false => arguments.add("--ro-bind", &[&"/dev/null", &path]),
            }
        }
        arguments.add("--ro-bind", &[&runner, &RUNNER]);
        arguments.add("--", &[&RUNNER]);
        Ok(arguments.0)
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
        match link_target(path).filter(|target| is_system(target)) {
            Some(target) => {
                arguments.add("--symlink", &[&target.strip_prefix("/").unwrap_or(&target), &path])
            }
            None => arguments.add("--ro-bind-try", &[&path, &path]),
        }
    }
    arguments.add("--proc", &[&"/proc"]);
    arguments.add("--dev", &[&"/dev"]);
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// Where a link points, as an absolute path.
fn link_target(link: &str) -> Option<PathBuf> {
    let mut target = Path::new(link).parent()?.to_owned();
    for part in fs::read_link(link).ok()?.components() {
        match part {
            Component::ParentDir => _ = target.pop(),
            part => target.push(part),
        }
    }
    Some(target)
}

/// What this user may read and others may not, such as `/etc/shadow` when the bridge is root.
fn find_secrets(folder: &Path, depth: u32, found: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.permissions().mode() & 0o004 == 0 {
            found.extend(Some(entry.path()).filter(|path| access(path, Access::READ_OK).is_ok()));
        } else if metadata.is_dir() && depth > 1 {
            find_secrets(&entry.path(), depth - 1, found);
        }
    }
}

pub fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

pub fn user_path() -> OsString {
    std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into())
}

/// A program on the user's `PATH`, leaving out folders that depend on where the bridge is run.
pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    let path = user_path();
    let mut files = std::env::split_paths(&path).map(|folder| folder.join(name));
    files.find(|file| file.is_absolute() && file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_folders_that_others_may_not_read_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for (name, mode) in
            [("app/", 0o755), ("keys/", 0o700), ("app/token", 0o640), ("hosts", 0o644)]
        {
            if name.ends_with('/') {
                fs::create_dir(path(name))
            } else {
                fs::write(path(name), "")
            }
            .unwrap();
            fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        let mut found = Vec::new();
        find_secrets(folder.path(), 2, &mut found);
        found.sort();
        assert_eq!(found, [path("app/token"), path("keys")]);
    }

    #[test]
    fn a_relative_link_is_followed_to_an_absolute_path() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        let link = folder.path().join("etc/resolv.conf");
        std::os::unix::fs::symlink("../run/stub.conf", &link).unwrap();
        assert_eq!(link_target(link.to_str().unwrap()), Some(folder.path().join("run/stub.conf")));
    }
}
