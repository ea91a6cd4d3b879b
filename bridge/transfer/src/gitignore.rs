//! What git would ignore in a tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};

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
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Repository {
    /// The path from each file of rules to the tree, and its text. Later ones win.
    rules: Vec<(Vec<u8>, Vec<u8>)>,
    /// Files that are tracked though a rule matches them.
    tracked: Vec<Vec<u8>>,
}

impl Repository {
    pub fn around(tree: &Path) -> Self {
        let listing = git(tree, &["ls-files", "-z", "-c", "-i", "--exclude-standard"]);
        let paths = listing.map(|listing| listing.stdout).unwrap_or_default();
        let paths = paths.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Self { tracked: paths.map(Vec::from).collect(), ..Self::rules_around(tree) }
    }

    /// The rules alone. Git says where they are, if it is installed.
    pub fn rules_around(tree: &Path) -> Self {
        let Ok(tree) = tree.canonicalize() else { return Self::default() };
        let Some(top) = tree.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self::default();
        };
        let parents = tree.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let mut files: Vec<_> = parents.map(|folder| (folder, folder.join(".gitignore"))).collect();
        let own = path_from_git(top, &["rev-parse", "--git-path", "info/exclude"]);
        let users = path_from_git(top, &["config", "--path", "core.excludesFile"]);
        let others =
            [own.or(Some(".git/info/exclude".into())), users.or_else(gitconfig_excludes_path)];
        files.extend(
            others
                .iter()
                .flatten()
                .filter_map(|file| Some((top, top.join(file).canonicalize().ok()?))),
        );
        let rules = files.iter().rev().filter_map(|(base, file)| {
            let text = read_text(CWD, as_bytes(file))?;
            Some((as_bytes(tree.strip_prefix(base).ok()?).to_vec(), text))
        });
        Self { rules: rules.collect(), tracked: Vec::new() }
    }

    /// Adds lines, as of a `.gitignore` at the top of the tree.
    pub fn also_ignore(&mut self, lines: Vec<u8>) {
        self.rules.push((Vec::new(), lines));
    }

    fn parsed(&self) -> Vec<(Vec<u8>, Gitignore)> {
        self.rules.iter().map(|(path, text)| (path.clone(), parse(text))).collect()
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

/// The rules of each repository in a tree, by its folder. The tree's root is the empty path.
pub(crate) type Rules = BTreeMap<Vec<u8>, Repository>;

/// The text of each `.gitignore` in a tree, by its folder.
pub(crate) type IgnoreFiles = BTreeMap<Vec<u8>, Vec<u8>>;

pub(crate) fn write_ignore_files(files: &IgnoreFiles, output: &mut Output) -> Result<()> {
    output.map(files, |text, output| output.bytes(text))
}

pub(crate) fn read_ignore_files(input: &mut Input) -> Result<IgnoreFiles> {
    let read = |input: &mut Input| Ok((input.bytes(MAX_PATH)?, input.bytes(MAX_RULES_BYTES)?));
    Ok(input.list(MAX_ITEMS, read)?.into_iter().collect())
}

pub(crate) fn read_rules(input: &mut Input) -> Result<Rules> {
    let read = |input: &mut Input| Ok((input.bytes(MAX_PATH)?, Repository::read(input)?));
    Ok(input.list(MAX_ITEMS, read)?.into_iter().collect())
}

/// Runs git on the repository that `folder` is in, whichever one the environment names.
pub(crate) fn git(folder: &Path, arguments: &[&str]) -> io::Result<process::Output> {
    let mut git = Command::new("git");
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        git.env_remove(variable);
    }
    // The monitor is a program that a repository's config names, and any folder can be made to
    // look like a bare repository.
    git.args(["-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit"]).args(arguments);
    git.env("LC_ALL", "C").current_dir(folder).stdin(Stdio::null()).output()
}

/// Whether git passes the file at `path` in `folder` through a filter, such as git-crypt.
pub(crate) fn is_filtered(folder: &Path, path: &[u8]) -> bool {
    let file = folder.join(as_path(path));
    let ask = || {
        git(file.parent()?, &["check-attr", "-z", "filter", "--", file.file_name()?.to_str()?]).ok()
    };
    let said = ask().map(|it| it.stdout).unwrap_or_default();
    said.split(|&byte| byte == 0).nth(2).is_some_and(|it| !matches!(it, b"unspecified" | b"unset"))
}

fn path_from_git(folder: &Path, arguments: &[&str]) -> Option<PathBuf> {
    let said = git(folder, arguments).ok().filter(|said| said.status.success())?;
    Some(as_path(said.stdout.strip_suffix(b"\n")?).into())
}

fn read_text(parent: BorrowedFd, name: &[u8]) -> Option<Vec<u8>> {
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

/// The rules in force in a tree, as far as it has been entered.
pub(crate) struct Ignores {
    /// What bears on each repository from outside the tree, by its folder.
    outer: HashMap<Vec<u8>, Vec<(Vec<u8>, Gitignore)>>,
    /// The rules of each folder entered.
    inner: HashMap<Vec<u8>, Option<Gitignore>>,
    /// Tracked files that a rule matches, and the folders on the way to them.
    tracked: HashSet<Vec<u8>>,
    has_rules: bool,
}

impl Ignores {
    pub fn new(repository: &Repository) -> Self {
        let tracked = repository.tracked.iter().flat_map(|path| as_path(path).ancestors());
        let tracked = tracked.map(|path| as_bytes(path).to_vec()).collect();
        Self { tracked, ..Self::nested(&[(Vec::new(), repository.clone())].into()) }
    }

    pub fn nested(rules: &Rules) -> Self {
        let outer = rules.iter().map(|(folder, rules)| (folder.clone(), rules.parsed()));
        let outer: HashMap<_, _> = outer.collect();
        let has_rules = outer.values().flatten().any(|(_, rules)| !rules.is_empty());
        Self { outer, inner: HashMap::new(), tracked: HashSet::new(), has_rules }
    }

    /// Those of a tree that had these `files`, whatever it has now.
    pub fn as_they_were(rules: &Rules, files: &IgnoreFiles) -> Self {
        let mut ignores = Self::nested(rules);
        files.iter().for_each(|(path, text)| ignores.take_up(path, Some(text)));
        ignores
    }

    /// Takes up the rules of the folder at `path`, and gives their text.
    pub fn enter(&mut self, folder: BorrowedFd, path: &[u8]) -> Option<Vec<u8>> {
        let text = read_text(folder, b".gitignore");
        self.take_up(path, text.as_deref());
        text
    }

    fn take_up(&mut self, path: &[u8], text: Option<&[u8]>) {
        self.has_rules |= text.is_some();
        self.inner.insert(path.into(), text.map(parse));
    }

    /// Whether the folder has a `.gitignore` that ignores everything, itself too.
    pub fn hides_itself(&self, path: &[u8]) -> bool {
        let own = self.inner.get(path).and_then(Option::as_ref);
        own.is_some_and(|rules| {
            [".gitignore", "any"].iter().all(|name| rules.matched(name, false).is_ignore())
        })
    }

    pub fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        if !self.has_rules || self.tracked.contains(path) {
            return false;
        }
        if self.tracked.is_empty() {
            return self.by_rules(path, is_folder);
        }
        // An ignored folder is entered only for the tracked files in it.
        let parents = as_path(path).ancestors().skip(1).map(as_bytes);
        let mut entered = parents.filter(|path| !path.is_empty() && self.tracked.contains(*path));
        self.by_rules(path, is_folder) || entered.any(|parent| self.by_rules(parent, true))
    }

    /// The nearest rule decides, and none reaches into a repository from outside it.
    fn by_rules(&self, path: &[u8], is_folder: bool) -> bool {
        let slashes = (0..path.len()).rev().filter(|&at| path[at] == b'/');
        for (base, below) in
            slashes.map(|at| (&path[..at], &path[at + 1..])).chain([(&[][..], path)])
        {
            let below = as_path(below);
            let own = self.inner.get(base).into_iter().flatten();
            let own = own.map(|rules| rules.matched(below, is_folder));
            let outer = self.outer.get(base);
            let others = outer.into_iter().flatten().rev().filter(|(_, rules)| !rules.is_empty());
            let others =
                others.map(|(way, rules)| rules.matched(as_path(way).join(below), is_folder));
            match own.chain(others).find(|found| !found.is_none()) {
                Some(found) => return found.is_ignore(),
                None if outer.is_some() => break,
                None => {}
            }
        }
        false
    }
}
