//! Amending the copy of the workspace that the host is about to lay over the operator's checkout.
//!
//! The host deletes each file that this copy lacks, even one that it never sent, such as a
//! submodule's. It overwrites each file that differs, even one that the operator has just edited.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

/// The host writes this on both sides, for each run.
const HOSTS_OWN: &str = ".claude/settings.local.json";
const SAMPLED_PATHS: usize = 200;

/// What `listing.sh since` printed. The sandbox may have made all of it up.
#[derive(Default)]
pub struct Listing {
    /// When the run began, in milliseconds since 1970 by this machine's clock.
    began_ms: i64,
    /// The commit that it began with; empty if the project is no repository.
    pub base: String,
    sent: HashSet<PathBuf>,
    present: HashSet<PathBuf>,
    changed: HashSet<PathBuf>,
}

impl Listing {
    pub fn read(printed: &[u8]) -> Self {
        let mut listing = Self::default();
        for (letter, value) in printed.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let path = || PathBuf::from(OsStr::from_bytes(value));
            match letter {
                b't' => listing.began_ms = String::from_utf8_lossy(value).parse().unwrap_or(0),
                b'b' => listing.base = String::from_utf8_lossy(value).into(),
                b's' if !value.is_empty() => _ = listing.sent.insert(path()),
                b'p' => _ = listing.present.insert(path()),
                b'c' => _ = listing.changed.insert(path()),
                _ => {}
            }
        }
        listing
    }

    /// Whether the workspace seems to have been made from this folder. It looks at a sample.
    pub fn is_of(&self, checkout: &Path) -> bool {
        let sample = self.sent.iter().take(SAMPLED_PATHS);
        let found = sample.clone().filter(|path| checkout.join(path).symlink_metadata().is_ok());
        !self.sent.is_empty() && 2 * found.count() >= sample.len()
    }
}

pub struct Staging {
    pub copy: PathBuf,
    pub checkout: PathBuf,
    pub listing: Listing,
    /// The host's patterns of what it leaves alone.
    pub excluded: HashSet<PathBuf>,
}

impl Staging {
    /// Puts into the copy all that the agent neither changed nor deleted, as the checkout has it.
    /// Gives the paths that differ on both sides, which the caller must settle.
    pub fn amend(&self) -> io::Result<Vec<PathBuf>> {
        let mut contested = Vec::new();
        self.amend_folder(Path::new(""), &mut contested)?;
        Ok(contested)
    }

    /// Whether both sides have a plain file there, to which no link leads.
    pub fn has_two_files(&self, path: &Path) -> bool {
        let is_file =
            |root: &PathBuf| root.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
        [&self.copy, &self.checkout].into_iter().all(is_file)
    }

    /// Makes the copy say what the checkout has at `path`.
    pub fn keep_operators(&self, path: &Path) -> io::Result<()> {
        let (from, to) = (self.checkout.join(path), self.copy.join(path));
        match to.symlink_metadata() {
            Ok(old) if old.is_dir() => fs::remove_dir_all(&to)?,
            Ok(_) => fs::remove_file(&to)?,
            Err(_) => to.parent().map_or(Ok(()), fs::create_dir_all)?,
        }
        let kind = from.symlink_metadata()?;
        if kind.is_symlink() {
            symlink(fs::read_link(from)?, to)
        } else if kind.is_dir() {
            fs::create_dir(to)?;
            fs::read_dir(from)?.try_for_each(|it| self.keep_operators(&path.join(it?.file_name())))
        } else if kind.is_file() {
            fs::copy(from, to).map(drop)
        } else {
            Ok(())
        }
    }

    /// It goes on only into what is a real folder in the copy, or is missing there, so it writes
    /// through no link of the sandbox's.
    fn amend_folder(&self, folder: &Path, contested: &mut Vec<PathBuf>) -> io::Result<()> {
        // The host takes a folder that it can't read for an empty one.
        let Ok(entries) = fs::read_dir(self.checkout.join(folder)) else { return Ok(()) };
        for entry in entries {
            let path = folder.join(entry?.file_name());
            let Ok(operators) = self.checkout.join(&path).symlink_metadata() else { continue };
            if self.is_excluded(&path) {
                continue;
            }
            let Listing { sent, present, changed, .. } = &self.listing;
            let was_sent = sent.contains(&path);
            let was_deleted = was_sent && !present.contains(&path);
            let is_news = !was_sent || self.is_recent(&operators);
            match self.copy.join(&path).symlink_metadata().ok() {
                None if operators.is_dir() => {
                    if !was_deleted {
                        fs::create_dir_all(self.copy.join(&path))?;
                    }
                    self.amend_folder(&path, contested)?;
                }
                // The host spares such a file if the operator has edited it.
                None if was_deleted => {}
                // It is new, so the host will leave it alone, and a program may have it open.
                None if !was_sent && self.is_recent(&operators) && !self.is_nested(&path) => {}
                None => self.keep_operators(&path)?,
                Some(agents) if agents.is_dir() && operators.is_dir() => {
                    self.amend_folder(&path, contested)?;
                }
                Some(_) if !is_news || path == Path::new(HOSTS_OWN) => {}
                Some(agents) if was_sent && !agents.is_dir() && !changed.contains(&path) => {
                    self.keep_operators(&path)?;
                }
                Some(_) if self.is_same(&path) => {}
                Some(_) => contested.push(path),
            }
        }
        Ok(())
    }

    fn is_excluded(&self, path: &Path) -> bool {
        let anywhere = path.file_name().map(|name| Path::new("*").join(name));
        self.excluded.contains(path) || anywhere.is_some_and(|it| self.excluded.contains(&it))
    }

    /// Whether it is in a repository of its own, none of whose files the host has sent.
    fn is_nested(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
        folders.any(|folder| self.checkout.join(folder).join(".git").exists())
    }

    fn is_recent(&self, file: &Metadata) -> bool {
        file.ctime() * 1000 + file.ctime_nsec() / 1_000_000 >= self.listing.began_ms
    }

    fn is_same(&self, path: &Path) -> bool {
        let (one, other) = (self.copy.join(path), self.checkout.join(path));
        match self.has_two_files(path) {
            true => fs::read(one).is_ok_and(|one| fs::read(other).is_ok_and(|other| one == other)),
            false => fs::read_link(one).is_ok_and(|one| fs::read_link(other).ok() == Some(one)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_has_the_agents_changes_and_all_else_as_the_checkout_has_it() {
        // Its letters in the listing, its text in the copy, and what must then be there.
        let fates = [
            ("", None, Some("operator")),
            ("s", None, None),
            ("sp", None, Some("operator")),
            ("sp", Some("as sent"), Some("operator")),
            ("spc", Some("operator"), Some("operator")),
            ("spc", Some("contested"), Some("contested")),
            ("pc", Some("contested"), Some("contested")),
        ];
        for seed in 0..100 {
            let (mut rng, root) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
            let [copy, checkout, outside] = ["copy", "checkout", "outside"].map(|name| {
                fs::create_dir(root.path().join(name)).unwrap();
                root.path().join(name)
            });
            let write = |file: PathBuf, text| {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, text).unwrap();
            };
            let (mut printed, mut expected) = (String::new(), Vec::new());
            for number in 0..rng.usize(..8) {
                let folder = rng.choice(["", "a/", "a/b c/", "tools/.git/"]).unwrap();
                let path = format!("{folder}{number}");
                let (letters, staged, wanted) = rng.choice(fates).unwrap();
                printed.extend(letters.chars().map(|letter| format!("{letter}{path}\0")));
                write(checkout.join(&path), "operator");
                staged.into_iter().for_each(|text| write(copy.join(&path), text));
                let is_new = letters.is_empty() && !folder.starts_with("tools");
                let wanted = wanted.filter(|_| !is_new);
                expected.push((PathBuf::from(path), wanted));
            }
            write(checkout.join("link/file"), "operator");
            symlink(&outside, copy.join("link")).unwrap();
            write(checkout.join("a/dist/file"), "operator");

            let (listing, excluded) = (Listing::read(printed.as_bytes()), ["*/dist".into()].into());
            let staging = Staging { copy: copy.clone(), checkout, listing, excluded };
            let contested = staging.amend().unwrap();
            for (path, wanted) in expected {
                assert_eq!(fs::read_to_string(copy.join(&path)).ok().as_deref(), wanted, "{seed}");
                assert_eq!(contested.contains(&path), wanted == Some("contested"), "{seed}");
            }
            assert!(contested.contains(&"link".into()) && !copy.join("a/dist").exists());
            assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
        }
    }
}
