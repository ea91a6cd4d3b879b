//! The files that go through a filter here, such as Git LFS or git-crypt. No filter is sent, so
//! `filter.sh` stands in for them all, and these lists tell it what each blob stands for.

use std::collections::{BTreeSet, HashSet};

use host_runtime::Result;

use super::program::{records, split};
use super::repository::Repository;
use super::settings::Config;

/// The program that git in a sandbox runs.
pub const STAND_IN: &str = include_str!("filter.sh");

#[derive(Default)]
pub struct Filtered {
    /// The filters' names, a line each.
    pub names: Vec<u8>,
    /// A line for each file: `same` if the working file is what its blob stands for and otherwise
    /// `edited`, then the blob's id and the escaped path.
    pub files: Vec<u8>,
    pub count: usize,
}

impl Filtered {
    /// `listing` is from `git ls-files --stage -v -z`.
    pub async fn of(repository: &Repository, config: &Config, listing: &[u8]) -> Result<Self> {
        let names: BTreeSet<_> = config.filters().collect();
        if names.is_empty() {
            return Ok(Self::default());
        }
        let mut entries: Vec<_> = records(listing, 0).map(|entry| split(entry, b'\t')).collect();
        entries.dedup_by_key(|(_, path)| *path);
        let paths: Vec<_> = entries.iter().flat_map(|(_, path)| [path, &b"\0"[..]]).collect();
        let check = repository.git(["check-attr", "--stdin", "-z", "filter"]);
        let attributes = check.fed(&paths.concat()).await?;
        // Each answer is a path, the attribute's name and its value.
        let mut filters = attributes.split(|&byte| byte == 0).skip(2).step_by(3);
        entries.retain(|_| filters.next().is_some_and(|name| names.contains(name)));

        let modified = match entries.is_empty() {
            true => Vec::new(),
            false => repository.git(["ls-files", "--modified", "-z"]).output().await?,
        };
        let modified: HashSet<_> = records(&modified, 0).collect();
        let mut files = Vec::new();
        for (fields, path) in &entries {
            let [tag, _mode, blob, _stage] = records(fields, b' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            // Any other tag is of a conflict, or of a file that git was told not to look at.
            let is_same = tag == b"H" && !modified.contains(path);
            let state = if is_same { &b"same "[..] } else { b"edited " };
            files.extend([state, blob, b" ", escape(path).as_bytes(), b"\n"].concat());
        }
        let names = names.iter().flat_map(|name| [name, &b"\n"[..]].concat()).collect();
        Ok(Self { names, files, count: entries.len() })
    }
}

/// One word, which means the same to git between quotes as it does to `printf` as a format.
fn escape(path: &[u8]) -> String {
    let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    path.iter().map(escape).collect()
}
