//! Exclude patterns, read as GNU tar reads them: a pattern may match from the start of any name
//! in the path, `*` and `?` match `/` too, and a backslash escapes. `./` ties one to the root.

use std::collections::HashSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::error::{Error, Result};
use crate::trail::as_path;

pub(crate) struct Excludes {
    anywhere: Patterns,
    at_root: Patterns,
    is_empty: bool,
}

impl Excludes {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let patterns = patterns.iter().map(|pattern| pattern.trim_end_matches('/'));
        Ok(Self {
            is_empty: patterns.len() == 0,
            anywhere: Patterns::new(patterns.clone().filter(|text| !text.starts_with("./")))?,
            at_root: Patterns::new(patterns.filter_map(|text| text.strip_prefix("./")))?,
        })
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        if self.is_empty {
            return false;
        }
        let mut slashes = path.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        self.at_root.matches(path)
            || self.anywhere.matches(path)
            || slashes.any(|(index, _)| self.anywhere.matches(&path[index + 1..]))
    }
}

/// The host passes a plain path for each file that git ignores, so those are kept out of the globs.
struct Patterns {
    plain: HashSet<Vec<u8>>,
    globs: GlobSet,
}

impl Patterns {
    fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self> {
        let invalid = |cause| {
            Error::new(
                format_args!("an exclude pattern is invalid: {cause}"),
                "put a backslash before any *, ? or [ that stands for itself",
            )
        };
        let mut plain = HashSet::new();
        let mut globs = GlobSetBuilder::new();
        for pattern in patterns {
            if pattern.contains(['*', '?', '[', '\\']) {
                let glob = to_glob(pattern);
                let mut builder = GlobBuilder::new(&glob);
                builder.backslash_escape(true).allow_unclosed_class(true);
                globs.add(builder.build().map_err(invalid)?);
            } else {
                plain.insert(pattern.into());
            }
        }
        Ok(Self { plain, globs: globs.build().map_err(invalid)? })
    }

    fn matches(&self, path: &[u8]) -> bool {
        self.plain.contains(path) || (!self.globs.is_empty() && self.globs.is_match(as_path(path)))
    }
}

/// Takes the meaning out of `{}` and `**`, which have none for tar.
fn to_glob(pattern: &str) -> String {
    let mut glob = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => glob.extend(['\\', characters.next().unwrap_or('\\')]),
            '{' | '}' => glob.extend(['\\', character]),
            '*' if characters.peek() == Some(&'*') => {}
            _ => glob.push(character),
        }
    }
    glob
}
