//! `--tools`: the toolchains on the caller's `PATH`, as read-only mounts and variables.
//!
//! Each is shown at its own path, which its scripts name. The folders where a package manager keeps
//! tokens and caches are left out, so in the sandbox it makes new ones in a home that it can write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use host_harness::Spec;

use super::mounts;
use super::search_path::{self, is_system};
use crate::cli::print::refusal;

/// Where `pip install`, `npm install --global` and `cargo install` write, in the sandbox's home.
const USER_PREFIX: &str = "/home/sandbox/.local";
const CARGO_PROGRAMS: &str = "/home/sandbox/.cargo/bin";
/// Passed on where they name a folder that is shown.
const LOCATIONS: [&str; 4] = ["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "MAVEN_HOME"];
/// The folders of a toolchain in which a private file may lie, besides its top.
const SETTINGS: [&str; 4] = ["cargo", "conf", "config", "etc"];
/// What may hold a token, as may any name that begins with a dot. Conda also keeps the addresses
/// and the variables that it was given, and other environments, which are not on `PATH`.
const PRIVATE: [&str; 11] = [
    "conda",
    "conda-meta",
    "condarc",
    "condarc.d",
    "config.toml",
    "credentials",
    "credentials.toml",
    "envs",
    "npmrc",
    "pip.conf",
    "pkgs",
];

pub fn add_to(spec: &mut Spec) -> Result<()> {
    let mut shown = Shown::default();
    let mut path = Vec::new();
    for folder in search_path::folders() {
        path.extend(behind_shims(folder)?);
    }
    // `/bin` is usually `/usr/bin`, whose links are many.
    let mut read = BTreeSet::new();
    let is_new = |it: &&PathBuf| !is_system(it) || read.insert(it.canonicalize().ok());
    path.iter().filter(is_new).for_each(|folder| shown.add_programs(folder));
    let mut set = |name: &str, value: &str| spec.env.push((name.into(), value.into()));
    if let Some(home) = rustup_home() {
        shown.add_parts(&home, &["toolchains", "settings.toml"]);
        set("RUSTUP_HOME", &home.to_string_lossy());
        _ = std::env::var("RUSTUP_TOOLCHAIN").map(|value| set("RUSTUP_TOOLCHAIN", &value));
    }
    let users: Vec<_> = spec.mounts.iter().map(|mount| PathBuf::from(&mount.inside)).collect();
    let is_seen = |path: &Path| {
        let holds = |it: &PathBuf| path.starts_with(it);
        is_system(path) || shown.0.iter().chain(&users).any(holds)
    };
    for name in LOCATIONS {
        let location = std::env::var(name).ok().filter(|it| is_seen(&Path::new(it).join("bin")));
        location.inspect(|location| set(name, location));
    }
    let own = [Path::new(USER_PREFIX).join("bin"), CARGO_PROGRAMS.into()];
    let mut listed = BTreeSet::new();
    let path = own.into_iter().chain(path.into_iter().filter(|folder| is_seen(folder)));
    let path = path.chain(["/usr/bin".into(), "/bin".into()]);
    set(
        "PATH",
        &std::env::join_paths(path.filter(|it| listed.insert(it.clone())))?.to_string_lossy(),
    );
    set("NPM_CONFIG_PREFIX", USER_PREFIX);

    for inside in &shown.0 {
        let mut above = inside.ancestors().skip(1);
        if !users.iter().any(|it| inside.starts_with(it)) && !above.any(|it| shown.0.contains(it)) {
            let mount = mounts::mount(&inside.canonicalize()?, inside, false);
            spec.mounts.push(mount.map_err(anyhow::Error::msg)?);
        }
    }
    Ok(())
}

pub fn is_pyenv_shims(folder: &Path) -> bool {
    folder.ends_with("shims")
        && folder.join("python").exists()
        && folder.with_file_name("versions").is_dir()
}

/// Pyenv's shims need to write into its folder after each `pip install`, so they give way to the
/// versions that they would run here. Any other folder is itself.
fn behind_shims(folder: PathBuf) -> Result<Vec<PathBuf>> {
    let Some(root) = folder.parent().filter(|_| is_pyenv_shims(&folder)) else {
        return Ok(vec![folder]);
    };
    let pyenv = Some(root.join("bin/pyenv")).filter(|it| it.exists()).unwrap_or("pyenv".into());
    let said = Command::new(pyenv)
        .arg("prefix")
        .env("PYENV_ROOT", root)
        .stdin(Stdio::null())
        .output()
        .context("--tools can't ask pyenv which Python it uses here")?;
    if !said.status.success() {
        return Err(refusal(
            format!("--tools found no Python: {}", String::from_utf8_lossy(&said.stderr).trim()),
            "install that version, or choose another with PYENV_VERSION",
        ));
    }
    let prefixes = String::from_utf8_lossy(&said.stdout);
    Ok(prefixes.trim().split(':').map(|prefix| Path::new(prefix).join("bin")).collect())
}

fn rustup_home() -> Option<PathBuf> {
    search_path::programs("rustup").next()?;
    let chosen = std::env::var_os("RUSTUP_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(".rustup"))).filter(|home| home.is_dir())
}

/// The paths to show, as the sandbox will know them.
#[derive(Default)]
struct Shown(BTreeSet<PathBuf>);

impl Shown {
    /// Adds the toolchain whose programs are in `folder`, or those that a system folder links to.
    fn add_programs(&mut self, folder: &Path) {
        let Ok(real) = folder.canonicalize() else { return };
        if !is_system(&real) {
            return self.add_toolchain(if is_system(folder) { &real } else { folder });
        }
        // A link to a neighbour leads no further than that neighbour does.
        let leads_away = |it: &PathBuf| it.read_link().is_ok_and(|to| to.components().count() > 1);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let links = links.map(|link| link.path()).filter(leads_away);
        let targets = links.filter_map(|link| link.canonicalize().ok()).filter(|it| !is_system(it));
        let folders: BTreeSet<_> =
            targets.filter_map(|it| it.parent().map(PathBuf::from)).collect();
        folders.iter().for_each(|folder| self.add_toolchain(folder));
    }

    /// A folder that is no known kind of toolchain, such as `~/bin`, stays hidden.
    fn add_toolchain(&mut self, programs: &Path) {
        let Some(prefix) = programs.parent() else { return };
        let has = |part: &str| prefix.join(part).exists();
        let is_pyenvs = programs.join("python").exists()
            && prefix.parent().is_some_and(|parent| parent.ends_with("versions"));
        if programs.join("rustup").exists() || programs.ends_with(".cargo/bin") {
            self.add_parts(programs, &[""]);
        } else if has("conda-meta") || is_pyenvs {
            self.add_all_but_private(prefix);
            // A virtual environment runs on the Python that it was made from.
            let python = programs.join("python").canonicalize().ok().filter(|_| has("pyvenv.cfg"));
            let base = python.iter().filter_map(|python| python.ancestors().nth(2));
            base.filter(|base| !is_system(base)).for_each(|base| self.add_all_but_private(base));
        } else if programs.join("node").exists() && has("lib/node_modules") {
            self.add_parts(prefix, &["bin", "include", "lib"]);
        } else if programs.starts_with("/opt") {
            let is_part = programs.ends_with("bin") || programs.ends_with("sbin");
            self.add_all_but_private(if is_part && prefix != "/opt" { prefix } else { programs });
        }
    }

    fn add_parts(&mut self, folder: &Path, parts: &[&str]) {
        let paths = parts.iter().map(|part| folder.join(part));
        self.0.extend(paths.filter(|path| path.exists() && !is_system(path)));
    }

    /// Adds `folder` whole if nothing private is in it, and otherwise each of its other entries.
    fn add_all_but_private(&mut self, folder: &Path) {
        let Ok(real) = folder.canonicalize() else { return };
        let holds_home = std::env::home_dir().is_some_and(|home| home.starts_with(folder));
        if holds_home || folder.ends_with(".local") {
            return self.add_parts(folder, &["bin", "include", "lib"]);
        }
        if !holds_private(folder) {
            return self.add_parts(folder, &[""]);
        }
        for entry in entries(folder).filter(|entry| !is_private(entry)) {
            // A mount follows a link, which could lead to what is left out.
            let Ok(target) = entry.canonicalize() else { continue };
            let inner = target.strip_prefix(&real);
            if !inner.is_ok_and(|inner| !inner.ancestors().any(is_private) && inner != "") {
                continue;
            }
            match is_settings(&target) {
                true => self.add_all_but_private(&entry),
                false => _ = self.0.insert(entry),
            }
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_private(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || PRIVATE.contains(&&*name)
}

fn is_settings(path: &Path) -> bool {
    SETTINGS.iter().any(|name| path.ends_with(name)) && !path.is_symlink()
}

fn holds_private(folder: &Path) -> bool {
    entries(folder).any(|entry| is_private(&entry) || is_settings(&entry) && holds_private(&entry))
}
