//! Which folders are a tool's, and can be built again: packages, Python environments and caches.

use super::listing::{Listing, holders, split, steps};
use super::tree::Tree;
use crate::trail::join;

const PACKAGES: &[u8] = b"node_modules";
pub(crate) const PYTHON_PACKAGES: &[u8] = b"site-packages";
/// What marks a Python environment and a cache. Most ignore themselves, so projects don't list them.
const ENVIRONMENT_MARK: &[u8] = b"pyvenv.cfg";
const CACHE_MARK: &[u8] = b"CACHEDIR.TAG";
/// What the tools that make a Python environment put at its top.
const OF_AN_ENVIRONMENT: &str =
    "pyvenv.cfg CACHEDIR.TAG .gitignore .lock bin etc include lib lib64 man share";

/// What a workspace has.
pub(crate) trait Paths {
    fn has(&mut self, path: &[u8]) -> bool;
    fn names_in(&mut self, folder: &[u8]) -> Vec<Vec<u8>>;
}

pub(crate) fn is_built(folder: &[u8], paths: &mut impl Paths) -> bool {
    let name = split(folder).1;
    let mut is_an_environment = |folder: &[u8]| paths.has(&join(folder, ENVIRONMENT_MARK));
    if name == PACKAGES || name == PYTHON_PACKAGES && holders(folder).any(&mut is_an_environment) {
        return true;
    }
    if !is_an_environment(folder) {
        return paths.has(&join(folder, CACHE_MARK));
    }
    // `python -m venv .` makes an environment of a project's own folder, which has other names too.
    let is_usual = |name: &Vec<u8>| OF_AN_ENVIRONMENT.split(' ').any(|it| it.as_bytes() == name);
    paths.names_in(folder).iter().all(is_usual)
}

impl Paths for Tree {
    fn has(&mut self, path: &[u8]) -> bool {
        self.stat(path).is_ok_and(|found| found.is_some())
    }

    fn names_in(&mut self, folder: &[u8]) -> Vec<Vec<u8>> {
        self.names(folder).into_iter().flatten().map(|(name, _)| name).collect()
    }
}

impl Paths for &Listing {
    fn has(&mut self, path: &[u8]) -> bool {
        self.contains_key(path)
    }

    /// A name may come twice. What is deeper is passed over in one move, since it may be a lot.
    fn names_in(&mut self, folder: &[u8]) -> Vec<Vec<u8>> {
        let inside = [folder, b"/"].concat();
        let mut names = Vec::new();
        let mut from = inside.clone();
        while let Some(rest) =
            self.range(from..).next().and_then(|(path, _)| path.strip_prefix(&inside[..]))
        {
            let name = steps(rest).next().unwrap_or_default();
            let after_it = if name == rest { 0 } else { b'/' + 1 };
            from = [&inside[..], name, &[after_it]].concat();
            names.push(name.into());
        }
        names
    }
}
