//! Carries out, in the sandbox, the requests that change its workspace.
//!
//! A new folder is filled under a hidden name, which spares a rename for each file in it.

use std::os::fd::AsFd;

use rustix::fs::{self, Stat, Timespec, Timestamps, UTIME_NOW};

use super::listing::{FolderMode, is_within, read_mode, read_path, split};
use super::request::tag;
use super::tree::{Tree, is_folder};
use crate::content::{Arrival, Bases, Received, receive_content};
use crate::draft::{Draft, draft_name, random_name};
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder;
use crate::index::Index;
use crate::stream::Input;
use crate::trail::{Allowance, MAX_PATH};

/// The caller must [`publish_folders`] after the last one, whether or not that failed.
pub(super) fn edit(tree: &mut Tree, request: u64, bases: &Bases, input: &mut Input) -> Result<()> {
    let path = &read_path(input)?;
    // Paths come in the order of their bytes, in which `a.txt` is between `a` and `a/b`.
    publish_folders(tree, |folder| folder == path || !path.starts_with(folder))?;
    let (above, name) = split(path);
    let is_hidden = tree.hidden_names.keys().any(|folder| is_within(above, folder));
    if is_hidden && request == tag::FILE {
        return put_hidden_file(tree, path, bases, input);
    }
    if let Some(holder) = tree.folder(above)? {
        folder::make_writable(holder.as_fd());
    }
    let is_a_folder = tree.stat(path)?.is_some_and(|stat| is_folder(&stat));
    match request {
        tag::REMOVE if is_a_folder => tree.remove_if_empty(path),
        tag::REMOVE => tree.remove_all(path),
        tag::FOLDER => {
            let mode = FolderMode(read_mode(input)?);
            if is_a_folder {
                return Ok(());
            }
            tree.remove_all(path)?;
            if !is_hidden {
                let hidden_name = tree.check("make", path, draft_name())?;
                tree.hidden_names.insert(path.clone(), hidden_name);
            }
            tree.make_folder(path, Some(mode))
        }
        tag::TOUCH => touch(tree, path, read_mode(input)?),
        _ => {
            let holder = tree.holder(path)?;
            let draft = tree.check("write", path, Draft::new(holder.as_fd()))?;
            let mut written = None;
            if request == tag::LINK {
                let made = fs::symlinkat(input.bytes(MAX_PATH)?, &holder, draft.name());
                tree.check("make the link", path, made)?;
            } else {
                written = receive(tree, path, draft.name(), bases, input)?;
            }
            if is_a_folder {
                clear_away(tree, path)?;
            }
            tree.check("write", path, draft.publish(name))?;
            if let Some((before, hash)) = written
                && let Some(landed) = tree.stat(path)?
            {
                tree.index.note_written(&before, &landed, hash);
            }
            Ok(())
        }
    }
}

/// All that the host knew of in this folder has been removed. Anything else was ignored, and has
/// no copy, so it moves to another name.
pub(crate) fn clear_away(tree: &mut Tree, path: &[u8]) -> Result<()> {
    tree.remove_if_empty(path)?;
    if tree.stat(path)?.is_none() {
        return Ok(());
    }
    let holder = tree.holder(path)?;
    let aside = format!("displaced-{}", tree.check("move", path, random_name())?);
    tree.check("move", path, fs::renameat(&holder, split(path).1, &holder, aside))
}

/// Gives each hidden folder that `is_filled` its own name. One that can't have it is deleted.
pub(super) fn publish_folders(tree: &mut Tree, is_filled: impl Fn(&[u8]) -> bool) -> Result<()> {
    let filled = Vec::from_iter(tree.hidden_names.extract_if(.., |path, _| is_filled(path)));
    let publish = |(path, hidden_name): (Vec<u8>, String)| {
        let holder = tree.holder(&path)?;
        let published = Draft::named(holder.as_fd(), hidden_name).publish(split(&path).1);
        tree.check("make", &path, published)
    };
    // Each is tried, whatever becomes of the others.
    Vec::from_iter(filled.into_iter().map(publish)).into_iter().collect()
}

fn put_hidden_file(tree: &mut Tree, path: &[u8], bases: &Bases, input: &mut Input) -> Result<()> {
    let written = receive(tree, path, split(path).1, bases, input);
    if let Some((stat, hash)) = written.inspect_err(|_| drop(tree.remove_all(path)))? {
        tree.index.note_written(&stat, &stat, hash);
    }
    Ok(())
}

/// Writes the file that is to be `path` under `name`, and gives what the index needs to know of it.
fn receive(
    tree: &mut Tree,
    path: &[u8],
    name: &[u8],
    bases: &Bases,
    input: &mut Input,
) -> Result<Option<(Stat, u128)>> {
    let meta = Meta::read(input)?;
    let keeps_time = input.flag()?;
    let holder = tree.holder(path)?;
    let shown = &tree.path(path);
    let old = &mut || tree.old_version(path);
    let arrival = Arrival { draft: (holder.as_fd(), name), path, shown, bases, old };
    let unlimited = &mut Allowance::bytes(u64::MAX);
    let Received { file, hash, .. } = receive_content(input, arrival, unlimited, &mut |_| {})?;
    let mut set = fs::fchmod(&file, folder::mode(meta.mode));
    if keeps_time {
        set = set.and_then(|()| fs::futimens(&file, &meta.times()));
    }
    tree.check("set the mode and time of", path, set)?;
    Ok(Index::before_landing(&file).map(|before| (before, hash)))
}

fn touch(tree: &mut Tree, path: &[u8], mode: u32) -> Result<()> {
    let Some((file, _)) = tree.open_file(path)? else {
        return Err(Error::new(
            format_args!("{} was deleted during the sync", tree.path(path).display()),
            "sync again",
        ));
    };
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    let set = fs::fchmod(&file, folder::mode(mode)).and_then(|()| fs::futimens(&file, &times));
    tree.check("set the mode and time of", path, set)
}
