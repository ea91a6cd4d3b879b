//! Which mounts a program of this machine needs in a sandbox, where its links are followed anew.

use std::path::{Component, Path, PathBuf};

use host_harness::Mount;

use super::search_path::is_system;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// One file or folder, by its path on this machine and its path in the sandbox.
#[derive(Clone)]
struct Place {
    host: PathBuf,
    inside: PathBuf,
}

/// The values of `--mount` that the program needs besides `given`. None if the sandbox sees it.
pub fn mounts_lacking(program: &Path, given: &[Mount]) -> Vec<String> {
    let mut shown: Vec<_> = given.iter().map(|mount| PathBuf::from(&mount.inside)).collect();
    let mut lacking: Vec<Place> = Vec::new();
    let mut file = Place { host: program.into(), inside: program.into() };
    for links in 0..MOST_LINKS {
        let holders = shown.iter().filter(|folder| file.inside.starts_with(folder));
        let top = match holders.max().cloned() {
            Some(folder) => folder,
            None if is_system(&file.inside) => "/".into(),
            None => {
                // The first folder is the one on `PATH`, which stays there only if it is shown.
                let holder = file.above(package_depth(&file.host, links == 0));
                lacking.retain(|other| !other.inside.starts_with(&holder.inside));
                lacking.push(holder.clone());
                shown.push(holder.inside.clone());
                holder.inside
            }
        };
        let Some(target) = file.follow_link_under(&top) else { break };
        file = target;
    }
    lacking.iter().map(Place::option).collect()
}

/// How far above a program the folder is that has all that it loads.
fn package_depth(file: &Path, needs_folder: bool) -> usize {
    let is_package = |it: &Path| it.ends_with("node_modules") || it.join("pyvenv.cfg").is_file();
    let home = std::env::home_dir();
    let is_narrow = |folder: &Path| !home.as_ref().is_some_and(|home| home.starts_with(folder));
    let folders = file.ancestors().enumerate().skip(1).take_while(|(_, it)| is_narrow(it));
    let fitting = folders.filter(|(depth, folder)| *depth == 1 || is_package(folder));
    fitting.last().map_or(usize::from(needs_folder), |(depth, _)| depth)
}

impl Place {
    fn above(&self, depth: usize) -> Self {
        let above = |path: &Path| path.ancestors().nth(depth).unwrap_or(path).to_owned();
        Self { host: above(&self.host), inside: above(&self.inside) }
    }

    /// Where the first link below `top` leads. A mount has followed those at `top` and above it.
    fn follow_link_under(&self, top: &Path) -> Option<Self> {
        let levels = self.inside.strip_prefix(top).ok()?.components().count();
        let link =
            (0..levels).rev().map(|depth| self.above(depth)).find(|it| it.host.is_symlink())?;
        let mut target = link.host.read_link().ok()?;
        target.extend(self.inside.strip_prefix(&link.inside).ok()?);
        Some(Self {
            host: without_dots(&link.host.parent()?.canonicalize().ok()?.join(&target)),
            inside: without_dots(&link.inside.parent()?.join(&target)),
        })
    }

    fn option(&self) -> String {
        match self.host.canonicalize().ok() == self.inside.canonicalize().ok() {
            true => self.inside.display().to_string(),
            false => format!("{}:{}", self.host.display(), self.inside.display()),
        }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
