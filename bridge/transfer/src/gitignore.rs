//! What git would ignore in a tree.

use std::collections::HashSet;
use std::io::Read;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use rustix::fs::CWD;

use crate::error::Result;
use crate::folder;
use crate::stream::{Input, Output};
use crate::trail::{MAX_PATH, as_bytes, as_path};

const MAX_RULES_BYTES: usize = 1 << 20;
const MAX_ITEMS: u64 = 1 << 20;

/// What bears on a tree from outside it. A push sends this along, so that the sandbox, which has
/// no repository, agrees on what is ignored.
#[derive(Clone, Default)]
pub(crate) struct Repository {
    /// The path from each file of rules to the tree, and its text. Later ones win.
    rules: Vec<(Vec<u8>, Vec<u8>)>,
    /// Files that are tracked though a rule matches them.
    tracked: Vec<Vec<u8>>,
}

impl Repository {
    pub fn around(tree: &Path) -> Self {
        let Ok(tree) = tree.canonicalize() else { return Self::default() };
        let Some(top) = tree.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self::default();
        };
        let parents = tree.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let mut files: Vec<_> = parents.map(|folder| (folder, folder.join(".gitignore"))).collect();
        files.push((top, top.join(".git/info/exclude")));
        files.extend(
            gitconfig_excludes_path().and_then(|file| Some((top, file.canonicalize().ok()?))),
        );
        let rules = files.iter().rev().filter_map(|(base, file)| {
            let text = read_rules(CWD, as_bytes(file))?;
            Some((as_bytes(tree.strip_prefix(base).ok()?).to_vec(), text))
        });
        Self { rules: rules.collect(), tracked: tracked_though_ignored(&tree) }
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.list(&self.rules, |output, (path, text)| {
            output.bytes(path)?;
            output.bytes(text)
        })?;
        output.list(&self.tracked, |output, path| output.bytes(path))
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let rules = |input: &mut Input| Ok((input.bytes(MAX_PATH)?, input.bytes(MAX_RULES_BYTES)?));
        Ok(Self {
            rules: input.list(MAX_PATH as u64, rules)?,
            tracked: input.list(MAX_ITEMS, |input| input.bytes(MAX_PATH))?,
        })
    }
}

/// Empty where git is not installed.
fn tracked_though_ignored(tree: &Path) -> Vec<Vec<u8>> {
    // The monitor is a program named by the repository's own config.
    let listing = Command::new("git")
        .args(["-c", "core.fsmonitor=", "ls-files", "-z", "-c", "-i", "--exclude-standard"])
        .current_dir(tree)
        .stdin(Stdio::null())
        .output();
    let paths = listing.map(|listing| listing.stdout).unwrap_or_default();
    paths.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(Vec::from).collect()
}

fn read_rules(parent: BorrowedFd, name: &[u8]) -> Option<Vec<u8>> {
    let (file, _) = folder::open_file(parent, name, false).ok()?;
    let mut text = Vec::new();
    file.take(MAX_RULES_BYTES as u64).read_to_end(&mut text).ok()?;
    Some(text)
}

fn parse(text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git too passes over a line that it can't read.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The rules in force at one place of a walk.
pub(crate) struct Ignores {
    outer: Vec<(Vec<u8>, Gitignore)>,
    /// The rules of each folder entered, by its path and a slash.
    inner: Vec<(Vec<u8>, Gitignore)>,
    /// Tracked files that a rule matches, and the folders on the way to them.
    tracked: HashSet<Vec<u8>>,
}

impl Ignores {
    pub fn new(repository: &Repository) -> Self {
        let outer = repository.rules.iter().map(|(path, text)| (path.clone(), parse(text)));
        let tracked = repository.tracked.iter().flat_map(|path| as_path(path).ancestors());
        Self {
            outer: outer.collect(),
            inner: Vec::new(),
            tracked: tracked.map(|path| as_bytes(path).to_vec()).collect(),
        }
    }

    /// Takes up the rules of the folder at `path`, and drops those of folders that were left.
    pub fn enter(&mut self, folder: BorrowedFd, path: &[u8]) {
        self.inner.retain(|(base, _)| path.starts_with(base));
        if let Some(text) = read_rules(folder, b".gitignore") {
            let base = if path.is_empty() { Vec::new() } else { [path, b"/"].concat() };
            self.inner.push((base, parse(&text)));
        }
    }

    pub fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        if self.tracked.contains(path) {
            return false;
        }
        // An ignored folder is entered only for the tracked files in it.
        let parents = as_path(path).ancestors().skip(1).map(as_bytes);
        let mut entered = parents.filter(|path| !path.is_empty() && self.tracked.contains(*path));
        self.by_rules(path, is_folder) || entered.any(|parent| self.by_rules(parent, true))
    }

    fn by_rules(&self, path: &[u8], is_folder: bool) -> bool {
        let inner = self.inner.iter().rev().filter_map(|(base, rules)| {
            Some(rules.matched(as_path(path.strip_prefix(&base[..])?), is_folder))
        });
        let outer = self.outer.iter().rev();
        let outer =
            outer.map(|(base, rules)| rules.matched(as_path(base).join(as_path(path)), is_folder));
        inner.chain(outer).find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}
