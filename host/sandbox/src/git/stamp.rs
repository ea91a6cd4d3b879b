//! A quick way to tell that a repository has nothing new to send.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use host_runtime::Result;
use sha2::{Digest, Sha256};

use super::program::{Git, path_in, records};

/// What git writes when a branch, the index, a tag or a setting changes.
const WRITTEN: [&str; 7] =
    ["HEAD", "index", "MERGE_HEAD", "config", "packed-refs", "refs/tags", "info/exclude"];

/// Changes with the HEAD, index, tags or settings of the repository at `top`, or of a submodule.
pub async fn stamp(top: &Path) -> Result<String> {
    let asked = ["rev-parse", "--absolute-git-dir", "--git-common-dir", "--revs-only", "HEAD"];
    let said = Git::in_folder(top).args(asked).output().await?;
    let mut digest = Sha256::new_with_prefix(&said);
    for store in records(&said, b'\n').take(2) {
        add_store(&top.join(path_in(store)), &mut digest);
    }
    Ok(format!("{:x}", digest.finalize()))
}

fn add_store(store: &Path, digest: &mut Sha256) {
    for name in WRITTEN {
        let file = store.join(name).metadata().ok();
        digest.update(format!("{:?}", file.map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))));
    }
    add_modules(&store.join("modules"), digest);
}

/// A submodule's name may have several parts.
fn add_modules(folder: &Path, digest: &mut Sha256) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        match entry.path() {
            store if store.join("HEAD").is_file() => add_store(&store, digest),
            part => add_modules(&part, digest),
        }
    }
}
