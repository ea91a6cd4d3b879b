//! Which paths of the workspace a pull is for.

use std::path::{Component, Path};

use globset::{GlobBuilder, GlobMatcher};

use super::listing::{is_path, is_within, split, steps};
use crate::error::{Error, Result};
use crate::trail::{MAX_PATH, as_bytes, as_path, is_git};

const WILDCARDS: &[u8] = b"*?[{\\";

/// Paths and globs, from the workspace. Each takes in whatever is below what it matches.
#[derive(Clone, Debug)]
pub struct Selection {
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) is_again: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// Empty for the whole workspace. A name with wildcards also stands for itself.
    pub text: Vec<u8>,
    glob: Option<GlobMatcher>,
}

impl Selection {
    /// In a glob, `*` and `?` stay within one name, and `**` stands for any number of folders.
    pub fn new(patterns: &[impl AsRef<Path>]) -> Result<Self> {
        let patterns = patterns.iter().map(|path| Pattern::new(path.as_ref()));
        Ok(Self { patterns: patterns.collect::<Result<_>>()?, is_again: false })
    }

    pub fn all() -> Self {
        Self { patterns: vec![Pattern { text: Vec::new(), glob: None }], is_again: false }
    }

    /// With `true`, it takes the sandbox's changes as if none had been pulled before.
    pub fn again(self, is_again: bool) -> Self {
        Self { is_again, ..self }
    }

    /// Whether it has this path from the workspace.
    pub fn has(&self, path: &Path) -> bool {
        self.selects(as_bytes(path))
    }

    pub(crate) fn selects(&self, path: &[u8]) -> bool {
        self.patterns.iter().any(|pattern| pattern.selects(path))
    }

    pub(crate) fn leads_into(&self, folder: &[u8]) -> bool {
        self.patterns.iter().any(|pattern| pattern.leads_into(folder))
    }

    /// The `.git` that `path` is or is in, unless a pattern that reaches `path` spells that out.
    pub(crate) fn unnamed_git<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let reaching = || self.patterns.iter().filter(|it| it.selects(path) || it.leads_into(path));
        let mut gits = steps(path).filter(|step| is_git(split(step).1));
        gits.find(|git| !reaching().any(|pattern| is_within(&pattern.text, git)))
    }

    /// The patterns that ask for `entry`, or for something in it, in particular. The others have
    /// it only as part of a tree around it.
    pub(crate) fn naming(&self, entry: &[u8]) -> Self {
        let names = |pattern: &&Pattern| match pattern.selects(entry) {
            true => pattern.spells(entry),
            false => pattern.leads_into(entry),
        };
        Self { patterns: self.patterns.iter().filter(names).cloned().collect(), is_again: false }
    }
}

impl Pattern {
    fn new(given: &Path) -> Result<Self> {
        let names = given.components().filter(|name| *name != Component::CurDir);
        let text =
            names.map(|name| name.as_os_str().as_encoded_bytes()).collect::<Vec<_>>().join(&b'/');
        let is_root = text.is_empty() && !given.as_os_str().is_empty();
        if !(is_root || is_path(&text)) || text.len() > MAX_PATH {
            return Err(Error::new(
                format_args!("\"{}\" is not inside the workspace", given.display()),
                "a pull takes a relative path without `..`; `host-harness cp` takes any",
            ));
        }
        let glob = str::from_utf8(&text).ok().filter(|_| has_wildcard(&text));
        // What is no glob, such as `a[`, may still be a name.
        let glob =
            glob.and_then(|glob| GlobBuilder::new(glob).literal_separator(true).build().ok());
        Ok(Self { glob: glob.map(|glob| glob.compile_matcher()), text })
    }

    pub fn selects(&self, path: &[u8]) -> bool {
        let matches = |glob: &GlobMatcher| steps(path).any(|step| glob.is_match(as_path(step)));
        is_within(path, &self.text) || self.glob.as_ref().is_some_and(matches)
    }

    /// Whether it is `entry`'s own path, or matches that with a last name that is more than stars.
    fn spells(&self, entry: &[u8]) -> bool {
        let is_particular = split(&self.text).1.iter().any(|byte| *byte != b'*');
        is_within(self.fixed(), entry)
            || is_particular && self.glob.as_ref().is_some_and(|it| it.is_match(as_path(entry)))
    }

    /// Whether something below the folder may be selected, even if the folder itself is not.
    fn leads_into(&self, folder: &[u8]) -> bool {
        let is_shallow = steps(folder).count() < steps(&self.text).count()
            || self.text.windows(2).any(|pair| pair == b"**");
        is_within(&self.text, folder)
            || self.glob.is_some() && is_within(folder, self.fixed()) && is_shallow
    }

    /// The names before the first that has a wildcard.
    pub fn fixed(&self) -> &[u8] {
        let is_fixed = |step: &&[u8]| self.glob.is_none() || !has_wildcard(step);
        steps(&self.text).take_while(is_fixed).last().unwrap_or_default()
    }
}

fn has_wildcard(text: &[u8]) -> bool {
    text.iter().any(|byte| WILDCARDS.contains(byte))
}
