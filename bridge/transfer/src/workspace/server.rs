//! The sandbox's end of a conversation about its workspace.

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use rustix::fs::{self, Stat, Timespec, Timestamps, UTIME_NOW};

use super::listing::{
    FolderMode, Listing, PERMISSIONS, State, group_of, read_mode, read_path, split, sums, write_map,
};
use super::request::{Expectation, Scope, read_paths, tag};
use super::tree::{Tree, is_folder};
use super::walk::{Visible, list_selected};
use crate::content::{Arrival, Bases, Received, Signatures, receive_content, send_content};
use crate::draft::Draft;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder;
use crate::index::Index;
use crate::stream::{Input, Output};
use crate::trail::{Allowance, MAX_PATH, as_path, key_of};
use crate::turn::Turn;

pub(crate) fn answer(input: &mut Input, output: &mut Output) -> Result<()> {
    let (root, scope) = (input.bytes(MAX_PATH)?, Scope::read(input)?);
    let mut tree = Tree::open_indexed(as_path(&root))?;
    let _turn = Turn::take(&[&tree.root], &|| false)?;
    let mut bases = Bases::at(&tree.root);
    if report(&mut tree, scope, &bases, input, output)? {
        return Ok(());
    }
    let mut made = BTreeSet::new();
    loop {
        match input.at_most(tag::BASES, "a request")? {
            tag::END => return output.flag(true).and_then(|()| output.end_turn()),
            tag::LOOK => {
                let found = look(&mut tree, read_paths(input)?)?;
                write_map(output, &found, State::write)?;
                output.end_turn()?;
            }
            tag::FETCH => {
                let paths = read_paths(input)?;
                let offered = Signatures::read(input, paths.len(), &mut { Signatures::ROOM })?;
                paths.iter().try_for_each(|path| send(&mut tree, path, &offered, output))?;
                output.end_turn()?;
            }
            tag::BASES => {
                read_paths(input)?
                    .iter()
                    .for_each(|it| bases.offer(key_of(it), tree.old_version(it)));
                bases.write(output)?;
                output.end_turn()?;
            }
            request => change(&mut tree, request, &bases, &mut made, input)?,
        }
    }
}

/// What is within `scope`, and whether anything was passed over.
fn list(tree: &mut Tree, scope: Scope) -> Result<(Listing, bool)> {
    match scope {
        Scope::Visible { rules, hidden } => {
            let visible = Visible::find(tree, &rules)?;
            for draft in visible.drafts {
                // It is our turn, so the transfer that made this was killed.
                let _ = tree.remove_all(&draft);
            }
            let paths = visible.entries.into_iter().map(|(path, _)| path);
            Ok((look(tree, paths.chain(hidden))?, visible.has_hidden))
        }
        Scope::Selected { selection, followed } => {
            let mut listing = Listing::new();
            tree.followed = followed;
            list_selected(tree, &selection, b"", &mut listing)?;
            Ok((listing, false))
        }
    }
}

/// Answers the survey, and says whether that is all. The host may still be reading its own folder
/// while the workspace is listed.
fn report(
    tree: &mut Tree,
    scope: Scope,
    bases: &Bases,
    input: &mut Input,
    output: &mut Output,
) -> Result<bool> {
    let (listed, survey) = (list(tree, scope), Expectation::read(input)?);
    let (listing, has_hidden) = survey.correction.map_or(listed, |scope| list(tree, scope))?;
    let count = survey.sums.len().max(1);
    let ours = sums(&listing, count).into_iter().enumerate();
    let differs: Vec<_> = ours.map(|(group, sum)| survey.sums.get(group) != Some(&sum)).collect();
    let listing = listing.into_iter().filter(|(path, _)| differs[group_of(path, count)]).collect();
    output.flag(has_hidden)?;
    if output.has_pieces() {
        output.flag(!bases.partials.is_empty())?;
    }
    differs.iter().try_for_each(|&differs| output.flag(differs))?;
    write_map(output, &listing, State::write)?;
    output.end_turn()?;
    Ok(survey.ends_if_same && !differs.contains(&true))
}

fn look(tree: &mut Tree, paths: impl IntoIterator<Item = Vec<u8>>) -> Result<Listing> {
    let entries = paths.into_iter().map(|path| Ok(tree.state(&path)?.map(|state| (path, state))));
    entries.filter_map(Result::transpose).collect()
}

/// A file that has vanished or can't be read does not hold up the others.
fn send(tree: &mut Tree, path: &[u8], offered: &Signatures, output: &mut Output) -> Result<()> {
    let Ok(Some((file, stat))) = tree.open_file(path) else { return output.flag(false) };
    output.flag(true)?;
    output.number((Meta::of(&stat).mode & PERMISSIONS).into())?;
    let content = (&file, stat.st_size as u64);
    send_content(output, content, offered.of(key_of(path)), &tree.path(path), &mut |_| {}).map(drop)
}

/// `made` has the folders that this conversation made, in which nothing is in a file's way.
fn change(
    tree: &mut Tree,
    request: u64,
    bases: &Bases,
    made: &mut BTreeSet<Vec<u8>>,
    input: &mut Input,
) -> Result<()> {
    let path = &read_path(input)?;
    let (above, name) = split(path);
    let is_clear = request == tag::FILE && made.contains(above);
    if let Some(holder) = tree.folder(above)?.filter(|_| !is_clear) {
        folder::make_writable(holder.as_fd());
    }
    let is_a_folder = !is_clear && tree.stat(path)?.is_some_and(|stat| is_folder(&stat));
    match request {
        tag::REMOVE if is_a_folder => tree.remove_if_empty(path),
        tag::REMOVE => tree.remove_all(path),
        tag::FOLDER => {
            let mode = FolderMode(read_mode(input)?);
            if is_a_folder {
                return Ok(());
            }
            tree.remove_all(path)?;
            made.insert(path.clone());
            tree.make_folder(path, Some(mode))
        }
        tag::TOUCH => {
            let mode = folder::mode(read_mode(input)?);
            let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
            let times = Timestamps { last_access: now, last_modification: now };
            let opened = tree.open_file(path)?;
            let (file, _) = opened.ok_or_else(|| vanished(tree, path))?;
            let set = fs::fchmod(&file, mode).and_then(|()| fs::futimens(&file, &times));
            tree.check("set the mode and time of", path, set)
        }
        _ => {
            let holder = tree.holder(path)?;
            let draft = tree.check("write", path, Draft::new(holder.as_fd()))?;
            let mut written = None;
            if request == tag::LINK {
                let made = fs::symlinkat(input.bytes(MAX_PATH)?, &holder, draft.name());
                tree.check("make the link", path, made)?;
            } else {
                let arrival = Arrival {
                    draft: (holder.as_fd(), draft.name()),
                    path,
                    shown: &tree.path(path),
                    bases,
                    old: &mut || tree.old_version(path),
                };
                written = receive(arrival, input)?;
            }
            if is_a_folder {
                tree.remove_all(path)?;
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

/// Fills a draft, and gives what the index needs to know of it.
fn receive(arrival: Arrival, input: &mut Input) -> Result<Option<(Stat, u128)>> {
    let (meta, keeps_time, shown) = (Meta::read(input)?, input.flag()?, arrival.shown);
    let unlimited = &mut Allowance::bytes(u64::MAX);
    let Received { file, hash, .. } = receive_content(input, arrival, unlimited, &mut |_| {})?;
    let mut set = fs::fchmod(&file, folder::mode(meta.mode));
    if keeps_time {
        set = set.and_then(|()| fs::futimens(&file, &meta.times()));
    }
    set.map_err(|cause| Error::file("set the mode and time of", shown, cause))?;
    Ok(Index::before_landing(&file).map(|before| (before, hash)))
}

fn vanished(tree: &Tree, path: &[u8]) -> Error {
    Error::new(
        format_args!("{} was deleted during the sync", tree.path(path).display()),
        "sync again",
    )
}
