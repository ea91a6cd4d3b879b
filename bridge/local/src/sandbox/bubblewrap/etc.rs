//! The `/etc` that sandboxes are shown: a copy of this machine's public files, with some of our own.
//!
//! Covering the machine's own files would not do, since a cover falls off a file that is replaced.
//! Sandboxes share a copy for as long as the machine's files stay the same.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bridge_runner::{BROWSER_POLICIES, BROWSER_POLICY, OWN_FOLDER, random};
use bridge_transfer::remove_tree;
use bridge_wire::ids::hex;

use super::listing::{ETC, Stamps, list};
use super::system::{is_for_everyone, write_public};
use crate::sandbox::folder::make_folder;

/// In the state folder.
const COPIES: &str = "system-files";
/// A copy that was handed out this recently may be about to be held.
const UNUSED_FOR: Duration = Duration::from_secs(3600);

/// The folder of a copy that lacks the `private` paths, and has the `own` files at its top.
pub fn copy(
    state: &Path,
    stamps: &Stamps,
    private: &[PathBuf],
    own: &[(&str, String)],
) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (stamps.hash, own).hash(&mut hasher);
    let copies = state.join(COPIES);
    let place = copies.join(format!("{:016x}", hasher.finish()));
    if let Ok(found) = File::open(&place) {
        _ = found.set_modified(SystemTime::now());
        return Ok(place);
    }
    remove_unused(&copies);
    let draft = copies.join(format!("draft-{}", hex(&random::<8>())));
    let made = fill(&draft, private, own).and_then(|()| fs::rename(&draft, &place));
    _ = remove_tree(&draft);
    // Another bridge may have been quicker.
    if place.is_dir() { Ok(place) } else { made.map(|()| place) }
}

/// Keeps a copy from being removed, for as long as the file is open.
pub fn hold(copy: &Path) -> io::Result<File> {
    let folder = File::open(copy)?;
    folder.lock_shared().map(|()| folder)
}

fn fill(copy: &Path, private: &[PathBuf], own: &[(&str, String)]) -> io::Result<()> {
    make_folder(copy, 0o755)?;
    own.iter().try_for_each(|(name, text)| write_public(&copy.join(name), text.as_bytes()))?;
    let mut entries = Vec::new();
    list(Path::new(ETC), private, &mut entries);
    for (path, metadata) in &entries {
        let Ok(name) = path.strip_prefix(ETC) else { continue };
        let place = copy.join(name);
        // What has gone, or can't be read after all, is left out.
        match metadata {
            _ if own.iter().any(|(own, _)| name.starts_with(own)) => {}
            None => fs::read_link(path).map_or(Ok(()), |target| symlink(target, place))?,
            Some(it) if !is_for_everyone(it) => {}
            Some(it) if it.is_dir() => make_folder(&place, 0o755)?,
            Some(it) => {
                let Ok(mut file) = File::open(path) else { continue };
                let mut written = File::create(place)?;
                io::copy(&mut file, &mut written)?;
                written.set_permissions(Permissions::from_mode(it.mode() & 0o755 | 0o400))?;
            }
        }
    }
    for place in BROWSER_POLICIES.map(|name| copy.join(name)) {
        let mut in_copy = place.ancestors().take_while(|it| *it != copy);
        if !in_copy.any(Path::is_symlink) {
            _ = place.parent().map(|folder| make_folder(folder, 0o755));
            _ = symlink(Path::new("/").join(OWN_FOLDER).join(BROWSER_POLICY), place);
        }
    }
    Ok(())
}

fn remove_unused(copies: &Path) {
    for entry in fs::read_dir(copies).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|it| it.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > UNUSED_FOR)
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            // No bridge may find half of one.
            let aside = entry.path().with_extension("old");
            _ = fs::rename(entry.path(), &aside).and_then(|()| remove_tree(&aside));
        }
    }
}
