//! Making `npm install --global` and `pip install --user` work in any sandbox, with what they
//! install on `PATH`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::folder;

type Variables = BTreeMap<Vec<u8>, Vec<u8>>;

/// Where both install, below the home folder.
const PREFIX: &str = ".local";
const NPM_CONFIG: &str = "npm_config_globalconfig";

pub struct UserPrograms {
    pub home: PathBuf,
    /// The folder that is the whole sandbox, where that has no `/` of its own.
    pub root: Option<PathBuf>,
}

impl UserPrograms {
    /// For the variables that the login profiles start from, and may change.
    pub fn before_profiles(&self, variables: &mut Variables) {
        let path = variables.entry(b"PATH".into()).or_default();
        let bin = self.home.join(PREFIX).join("bin").into_os_string().into_vec();
        if !path.split(|byte| *byte == b':').any(|folder| folder == bin) {
            *path = [&bin[..], b":", path].concat();
        }
        // Debian's pip refuses even `--user` without this. As root with no isolation, it would
        // also let a plain `pip install` change the machine's own Python.
        if self.root.is_none() || !rustix::process::geteuid().is_root() {
            variables.entry(b"PIP_BREAK_SYSTEM_PACKAGES".into()).or_insert(b"1".into());
        }
    }

    /// Points npm at the home folder, unless Node's own folder is the sandbox's to write. The prefix
    /// is in a file, because nvm refuses to run while a variable or `~/.npmrc` sets one.
    pub fn after_profiles(&self, variables: &mut Variables) {
        let is_set = variables.keys().any(|name| name.eq_ignore_ascii_case(NPM_CONFIG.as_bytes()));
        let node = node_prefix(variables).filter(|node| !is_set && !self.may_write(node));
        let Some(node) = node else { return };
        // The machine's file, which this one replaces, may name a registry.
        let theirs = [node.join("etc/npmrc"), "/etc/npmrc".into()];
        let theirs = theirs.iter().find_map(|file| fs::read_to_string(file).ok());
        let prefix = self.home.join(PREFIX);
        let text = format!("{}\nprefix={}\n", theirs.unwrap_or_default(), prefix.display());
        let folder = folder::find(self.root.as_deref(), &self.home);
        if let Ok(file) = folder::write(&folder, "npmrc", &text) {
            variables.insert(NPM_CONFIG.into(), file.into_os_string().into_vec());
        }
    }

    fn may_write(&self, prefix: &Path) -> bool {
        let is_inside = self.root.as_ref().is_none_or(|root| prefix.starts_with(root));
        is_inside && access(prefix.join("lib"), Access::WRITE_OK).is_ok()
    }
}

/// Where npm installs by itself: the folder above that of the `node` on `PATH`.
fn node_prefix(variables: &Variables) -> Option<PathBuf> {
    let mut folders = std::env::split_paths(OsStr::from_bytes(variables.get(&b"PATH"[..])?));
    let node = folders.find_map(|folder| folder.join("node").canonicalize().ok())?;
    Some(node.ancestors().nth(2)?.into())
}
