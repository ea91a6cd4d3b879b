//! The end of a restore at which the files are: it makes each path what it is told to.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::fs;
use twox_hash::XxHash3_128;

use super::chunks::{Unpacker, damaged};
use super::entry::Entry;
use crate::draft::Draft;
use crate::error::Result;
use crate::folder::{self, OWNER_ALL};
use crate::stream::{Input, Output, version};
use crate::trail::{Allowance, MAX_PATH, as_path};
use crate::turn::Turn;
use crate::workspace::edits::clear_away;
use crate::workspace::listing::{FolderMode, read_path, split};
use crate::workspace::tree::{Tree, is_folder};

/// Answers the host's restore, as [`serve`](crate::serve) does a transfer. No link is followed.
///
/// A file gets the present time, so that build tools take it for changed.
pub fn restore(mut reader: impl Read, mut writer: impl Write) -> Result<()> {
    let input = &mut Input::new(&mut reader, "host", version::HISTORY);
    let output = &mut Output::speaking(&mut writer, version::HISTORY);
    match carry_out(input) {
        Ok(()) => output.flag(true).and_then(|()| output.end_turn()),
        Err(error) => output.fail(&error).and(Err(error)),
    }
}

fn carry_out(input: &mut Input) -> Result<()> {
    let tree = &mut Tree::open(as_path(&input.bytes(MAX_PATH)?))?;
    let _turn = Turn::take(&[&tree.root], &|| false)?;
    let unpacker = &mut Unpacker::new();
    let mut modes = Vec::new();
    for _ in 0..input.number()? {
        let path = read_path(input)?;
        let entry = Entry::read(input, &mut Allowance::bytes(u64::MAX))?;
        if let Some(holder) = tree.folder(split(&path).0)? {
            folder::make_writable(holder.as_fd());
        }
        let is_a_folder = tree.stat(&path)?.is_some_and(|stat| is_folder(&stat));
        match entry {
            // What stays in it is something that the history leaves out.
            None if is_a_folder => tree.remove_if_empty(&path)?,
            None => tree.remove_all(&path)?,
            Some(Entry::Folder { mode }) => {
                if !is_a_folder {
                    tree.remove_all(&path)?;
                    tree.make_folder(&path, Some(FolderMode(OWNER_ALL)))?;
                }
                modes.push((path, mode));
            }
            Some(leaf) => put(tree, (&path, &leaf), is_a_folder, unpacker, input)?,
        }
    }
    for (path, mode) in modes.iter().rev() {
        let opened = folder::open(tree.holder(path)?.as_fd(), split(path).1, false);
        let set = opened.and_then(|folder| Ok(fs::fchmod(folder, folder::mode(*mode))?));
        tree.check("set the mode of", path, set)?;
    }
    Ok(())
}

fn put(
    tree: &mut Tree,
    (path, leaf): (&[u8], &Entry),
    replaces_folder: bool,
    unpacker: &mut Unpacker,
    input: &mut Input,
) -> Result<()> {
    let holder = tree.holder(path)?;
    let draft = tree.check("write", path, Draft::new(holder.as_fd()))?;
    match *leaf {
        Entry::Link(ref text) => {
            tree.check("make the link", path, fs::symlinkat(&text[..], &holder, draft.name()))?;
        }
        Entry::File { mode, size, hash, .. } => {
            let file =
                tree.check("write", path, folder::create_file(holder.as_fd(), draft.name()))?;
            let mut hasher = XxHash3_128::new();
            let mut written = 0;
            while written < size {
                let chunk = unpacker.next(input)?;
                hasher.write(chunk);
                // Zeros become a hole.
                if chunk.iter().any(|byte| *byte != 0) {
                    tree.check("write", path, file.write_all_at(chunk, written))?;
                }
                written += chunk.len() as u64;
            }
            if written != size || hasher.finish_128() != hash {
                return Err(damaged());
            }
            tree.check("write", path, file.set_len(size))?;
            tree.check("set the mode of", path, fs::fchmod(&file, folder::mode(mode)))?;
        }
        _ => return Err(damaged()),
    }
    if replaces_folder {
        clear_away(tree, path)?;
    }
    tree.check("write", path, draft.publish(split(path).1))
}
