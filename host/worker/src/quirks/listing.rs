//! What the host sent to a sandbox, and what has become of each entry there.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SAMPLED_PATHS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    NotSent,
    Unchanged,
    /// It may have been changed, or only written again.
    Touched,
    Deleted,
}

/// What `listing.sh since` printed. The sandbox may have made all of it up.
#[derive(Default)]
pub struct Listing {
    /// When the run began, in milliseconds since 1970 by this machine's clock.
    pub began_ms: i64,
    /// The commit that it began with; empty if the project is no repository.
    pub base: String,
    /// The stamp of each entry, then and now.
    sent: HashMap<PathBuf, Vec<u8>>,
    present: HashMap<PathBuf, Vec<u8>>,
}

impl Listing {
    pub fn read(printed: &[u8]) -> Self {
        let mut listing = Self::default();
        for (letter, value) in printed.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let entry = || {
                let slash = value.iter().position(|byte| *byte == b'/')?;
                Some((OsStr::from_bytes(&value[slash + 1..]).into(), value[..slash].to_vec()))
            };
            match letter {
                b't' => listing.began_ms = String::from_utf8_lossy(value).parse().unwrap_or(0),
                b'b' => listing.base = String::from_utf8_lossy(value).into(),
                b's' => listing.sent.extend(entry()),
                b'p' => listing.present.extend(entry()),
                _ => {}
            }
        }
        listing
    }

    pub fn fate(&self, path: &Path) -> Fate {
        match (self.sent.get(path), self.present.get(path)) {
            (None, _) => Fate::NotSent,
            (Some(_), None) => Fate::Deleted,
            (then, now) if then == now => Fate::Unchanged,
            _ => Fate::Touched,
        }
    }

    /// Whether the workspace seems to have been made from this folder. It looks at a sample.
    pub fn is_of(&self, checkout: &Path) -> bool {
        let sample = self.sent.keys().take(SAMPLED_PATHS);
        let found = sample.clone().filter(|path| checkout.join(path).symlink_metadata().is_ok());
        !self.sent.is_empty() && 2 * found.count() >= sample.len()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_script_tells_what_became_of_each_file_even_in_a_folder_that_was_moved() {
        let home = tempfile::tempdir().unwrap();
        let script = r#"mkdir workspace; cd workspace; mkdir one other
            touch one/file other/file 'left alone' edited deleted
            sh -ec "$1" sh sent 7
            rm -r one deleted; mv other one; echo more >>edited; touch new
            sh -ec "$1" sh since"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh", include_str!("listing.sh")]);
        let output = shell.current_dir(&home).env("HOME", home.path()).output().unwrap();
        let listing = Listing::read(&output.stdout);
        let fates = ["left alone", "edited", "one/file", "deleted", "other/file", "new"]
            .map(|path| listing.fate(Path::new(path)));
        use Fate::*;
        assert_eq!(fates, [Unchanged, Touched, Touched, Deleted, Deleted, NotSent]);
        assert_eq!(listing.began_ms, 7);
    }
}
