//! Which of the operator's repositories a workspace was cloned from.
//!
//! The lease names the project's folder, but an agent with a `cwd` of its own works on that instead.
//! Only the clone that the host sends says so, in git's note of what it fetched.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Where that note is in the host's archive of the clone.
pub const FETCH_NOTE: &str = ".git/FETCH_HEAD";

/// None unless exactly one folder here fits the note.
pub fn checkout_in(note: &[u8]) -> Option<PathBuf> {
    let mut found = folders_in(note)?.into_iter().filter(|it| it.join(".git").exists());
    found.next().filter(|_| found.next().is_none())
}

/// Git drops `.git` from the end of a folder's name, so the note fits two.
pub fn folders_in(note: &[u8]) -> Option<[PathBuf; 2]> {
    const BEFORE: &[u8] = b"' of ";
    let start = note.windows(BEFORE.len()).position(|it| it == BEFORE)? + BEFORE.len();
    let folder = note[start..].strip_suffix(b"\n").filter(|it| it.starts_with(b"/"))?;
    let with = |ending: &[u8]| PathBuf::from(OsStr::from_bytes(&[folder, ending].concat()));
    Some([with(b""), with(b".git")])
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_checkout_of_any_name_is_found_from_what_git_wrote_unless_another_fits_too() {
        let pieces = ["a", " ", "' of /", "\"", "\t", "é", ".git", "\\"];
        for seed in 0..25 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let root = tempfile::tempdir().unwrap();
            let name: String = (0..rng.usize(..4)).map(|_| rng.choice(pieces).unwrap()).collect();
            let name = name.replace('/', "/b");
            let checkout = root.path().join(format!("project{name}"));
            let script = r#"git init -q "$1"; git init -q clone
                git -C "$1" -c user.name=a -c user.email=a@b.invalid commit -q --allow-empty -m Begin
                git -C "$1" update-ref refs/import/1 HEAD; git -C clone fetch -q "$1" refs/import/1"#;
            let mut git = Command::new("sh");
            git.args(["-ec", script, "sh"]).arg(&checkout).current_dir(&root);
            assert!(git.env("GIT_CONFIG_GLOBAL", "/dev/null").status().unwrap().success());

            let note = std::fs::read(root.path().join("clone").join(FETCH_NOTE)).unwrap();
            assert_eq!(checkout_in(&note), Some(checkout), "seed {seed}");
            for folder in folders_in(&note).unwrap() {
                std::fs::create_dir_all(folder.join(".git")).unwrap();
            }
            assert_eq!(checkout_in(&note), None, "seed {seed}");
        }
    }
}
