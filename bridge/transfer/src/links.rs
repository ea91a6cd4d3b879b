//! Remembers the symbolic links that came from sandboxes, so that no push follows one out of the
//! tree that it sends. A link is known by its text, which a move, a copy or a commit leaves alone.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

use crate::error::{Error, Result};
use crate::folder;
use crate::trail::as_bytes;

/// The file's name holds the version of its format: a line of hex digits for each link.
const FILE: &str = "links.v1";
/// As many links as the kernel follows in one path.
const MAX_HOPS: usize = 40;

pub(crate) struct ForeignLinks {
    state: PathBuf,
    known: RefCell<HashSet<u128>>,
}

impl ForeignLinks {
    pub fn load(state: &Path) -> Result<Self> {
        let path = state.join(FILE);
        let text = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
            other => other.map_err(|cause| Error::file("read", &path, cause))?,
        };
        let known = text.lines().filter_map(|line| u128::from_str_radix(line, 16).ok());
        Ok(Self { state: state.into(), known: RefCell::new(known.collect()) })
    }

    /// To be called before a link with this text is made.
    pub fn note(&self, text: &[u8]) -> Result<()> {
        let hash = XxHash3_128::oneshot(text);
        let path = self.state.join(FILE);
        if !self.known.borrow_mut().insert(hash) {
            return Ok(());
        }
        folder::make_private(&self.state)?;
        // The line feed comes first, to end whatever a full disk cut short.
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(format!("\n{hash:032x}").as_bytes()))
            .map_err(|cause| Error::file("write", &path, cause))
    }

    /// Refuses a source that a sandbox's link takes out of the folder that holds the link.
    pub fn check_source(&self, source: &Path) -> Result<()> {
        let Ok(real) = source.canonicalize() else { return Ok(()) };
        let on_the_way = self.on_the_way(source);
        match on_the_way.iter().find(|link| !real.starts_with(link.parent().unwrap_or(link))) {
            None => Ok(()),
            Some(link) => Err(Error::new(
                format_args!(
                    "{} is a link that came from a sandbox, and leads out of its folder",
                    link.display()
                ),
                format_args!("if you do mean {}, give that path", real.display()),
            )),
        }
    }

    /// Whether following `link` would leave `tree` by way of a sandbox's link.
    pub fn leads_out(&self, link: &Path, tree: &Path) -> bool {
        let (Ok(real), Ok(tree)) = (link.canonicalize(), tree.canonicalize()) else { return true };
        let holder = link.parent().and_then(|holder| holder.canonicalize().ok());
        let link = holder.zip(link.file_name()).map(|(holder, name)| holder.join(name));
        !real.starts_with(tree) && link.is_none_or(|link| !self.on_the_way(&link).is_empty())
    }

    /// The sandboxes' links that resolving `path` follows.
    fn on_the_way(&self, path: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut hops = MAX_HOPS;
        let mut reached = std::env::current_dir().unwrap_or_default();
        // The names that are still to be walked, with the next one last.
        let mut ahead: Vec<_> = path.iter().rev().map(PathBuf::from).collect();
        while let Some(name) = ahead.pop() {
            match as_bytes(&name) {
                b"." => {}
                b".." => drop(reached.pop()),
                _ => reached.push(name),
            }
            if hops > 0
                && let Ok(text) = reached.read_link()
            {
                if self.known.borrow().contains(&XxHash3_128::oneshot(as_bytes(&text))) {
                    found.push(reached.clone());
                }
                hops -= 1;
                reached.pop();
                ahead.extend(text.iter().rev().map(PathBuf::from));
            }
        }
        found
    }
}
