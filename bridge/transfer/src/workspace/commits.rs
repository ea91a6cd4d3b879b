//! Asking git on this machine which files a sandbox's commits have, and which of those HEAD has gained.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::fetched::{Fetched, Version};
use super::listing::{has_git, is_path};
use super::stored;
use crate::gitignore::git;
use crate::trail::MAX_PATH;

/// What is beyond this many is treated as any other change in the folder.
const MOST_VERSIONS: usize = 10_000;
/// How many of the latest commits are tried, to see whether a squash or a rebase has brought them.
const MOST_SQUASHES: usize = 10;
const SUBMODULE_MODE: &str = "160000";

/// What the commits that were taken did to one path.
pub(super) struct Taken {
    /// As [`Version`] has them, for the last commit and for the first.
    pub blob: String,
    pub replaced: String,
    /// Whether the folder's HEAD has just that blob.
    pub is_in_head: bool,
}

/// The latest version of each path that HEAD has gained, by a merge or as a copy. None if HEAD has not moved.
pub(super) fn newly_taken(folder: &Path, fetched: &mut Fetched) -> Option<BTreeMap<String, Taken>> {
    fetched.versions.iter().find(|version| !version.is_taken)?;
    let head = id_of(folder, "HEAD").filter(|head| *head != fetched.looked_at)?;
    let listed = ask(folder, &["rev-list", "--first-parent", &fetched.tip, "--not", &head])?;
    let is_squashed = |commit: &&str| {
        adds_nothing(folder, commit, &head) && !adds_nothing(folder, commit, &fetched.looked_at)
    };
    let squashed = texts(&listed, b'\n').take(MOST_SQUASHES).find(is_squashed);
    let unmerged = texts(&listed, b'\n').take_while(|commit| Some(*commit) != squashed);
    let unmerged = BTreeSet::from_iter(unmerged);
    let blobs = blobs_in(folder, &head)?;
    let mut taken = BTreeMap::new();
    for version in fetched.versions.iter_mut().rev() {
        let is_in_head = has(&blobs, version);
        let is_here = is_in_head && !version.was_here || !unmerged.contains(&*version.commit);
        if is_here && !version.is_taken {
            let blob = version.blob.clone();
            let latest = Taken { blob, is_in_head, replaced: String::new() };
            taken.entry(version.path.clone()).or_insert(latest).replaced = version.replaced.clone();
        }
        version.is_taken |= taken.contains_key(&version.path);
    }
    fetched.looked_at = head;
    Some(taken)
}

/// Whether `head` has all that a merge of `commit` would bring. A git before 2.38 can't say.
fn adds_nothing(folder: &Path, commit: &str, head: &str) -> bool {
    let merged = ask(folder, &["merge-tree", "--write-tree", head, commit]);
    let tree = merged.and_then(|said| texts(&said, b'\n').next().map(String::from));
    tree.is_some() && tree == id_of(folder, &format!("{head}^{{tree}}"))
}

/// None if git can't say.
pub(super) fn read_commits(folder: &Path, head: &str) -> Option<Fetched> {
    let tip = id_of(folder, head)?;
    let looked_at = id_of(folder, "HEAD").unwrap_or_default();
    let blobs = blobs_in(folder, &looked_at).unwrap_or_default();
    let commits =
        ["rev-list", "--reverse", "--first-parent", &tip, "--not", "--branches", "--remotes"];
    let commits = ask(folder, &commits)?;
    let mut versions = Vec::new();
    for commit in texts(&commits, b'\n') {
        let options =
            ["-r", "-z", "--root", "--no-renames", "--no-commit-id", "--diff-merges=first-parent"];
        let listing = ask(folder, &[&["diff-tree"], &options[..], &[commit]].concat())?;
        let mut records = listing.split(|byte| *byte == 0);
        while let Some((change, path)) = records.next().zip(records.next()) {
            let words = Vec::from_iter(texts(change, b' '));
            let ([_, mode, replaced, id, kind], Ok(path)) = (&words[..], str::from_utf8(path))
            else {
                continue;
            };
            let bytes = path.as_bytes();
            if *mode == SUBMODULE_MODE || path.len() > MAX_PATH || !is_path(bytes) || has_git(bytes)
            {
                continue;
            }
            let blob = if *kind == "D" { String::new() } else { format!("{mode} {id}") };
            let version = Version {
                commit: commit.into(),
                path: path.into(),
                blob,
                replaced: (*replaced).into(),
                was_here: false,
                is_taken: false,
            };
            versions.push(Version { was_here: has(&blobs, &version), ..version });
        }
        if versions.len() > MOST_VERSIONS {
            break;
        }
    }
    versions.truncate(MOST_VERSIONS);
    Some(Fetched { tip, at: stored::now(), branch: None, looked_at, versions })
}

fn has(blobs: &BTreeMap<String, String>, version: &Version) -> bool {
    blobs.get(&version.path).map_or("", String::as_str) == version.blob
}

/// Each file of a commit, as [`Version::blob`] has it.
fn blobs_in(folder: &Path, commit: &str) -> Option<BTreeMap<String, String>> {
    let listing = ask(folder, &["ls-tree", "-r", "-z", commit])?;
    let entries = texts(&listing, 0).filter_map(|entry| entry.split_once('\t'));
    Some(entries.map(|(blob, path)| (path.into(), blob.replacen(" blob", "", 1))).collect())
}

fn id_of(folder: &Path, revision: &str) -> Option<String> {
    let said = ask(folder, &["rev-parse", "--quiet", "--verify", revision])?;
    texts(&said, b'\n').next().map(Into::into)
}

pub(super) fn ask(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    git(folder, arguments).ok().filter(|it| it.status.success()).map(|it| it.stdout)
}

/// The records of a listing that are text.
fn texts(listing: &[u8], end: u8) -> impl Iterator<Item = &str> {
    let records = listing.split(move |byte| *byte == end).filter(|record| !record.is_empty());
    records.filter_map(|record| str::from_utf8(record).ok())
}
