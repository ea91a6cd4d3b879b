//! The sandbox's end of a conversation about its workspace.

use super::edits::{edit, publish_folders};
use super::listing::{Listing, PERMISSIONS, State, group_of, read_paths, sums};
use super::request::{Expectation, Scope, tag};
use super::tree::Tree;
use super::walk::{Visible, list_selected};
use crate::content::{Bases, Signatures, send_content};
use crate::entry::Meta;
use crate::error::Result;
use crate::stream::{Input, Output, version};
use crate::trail::{MAX_PATH, as_path, key_of};
use crate::turn::Turn;

/// What is done about a link on the way to a path that the host names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    FollowedIfNamed,
    Kept,
}

pub(crate) fn answer(
    version: u8,
    links: Links,
    input: &mut Input,
    output: &mut Output,
) -> Result<()> {
    let root = input.bytes(MAX_PATH)?;
    let is_review = version == version::REVIEW;
    let mut scope = Scope::read(input, is_review)?;
    if let (Scope::Selected { followed, .. }, Links::Kept) = (&mut scope, links) {
        followed.clear();
    }
    // A write through a memory map may change none of a file's times, so the index would miss it.
    let mut tree = if is_review { Tree::open } else { Tree::open_indexed }(as_path(&root))?;
    let _turn = Turn::take(&[&tree.root], &|| false)?;
    let mut bases = Bases::at(&tree.root);
    if report(&mut tree, scope, is_review, &bases, input, output)? {
        return Ok(());
    }
    let answered = answer_requests(&mut tree, &mut bases, input, output);
    // What arrived before a failure stays, so that the next sync need not send it again.
    answered.and(publish_folders(&mut tree, |_| true))
}

fn answer_requests(
    tree: &mut Tree,
    bases: &mut Bases,
    input: &mut Input,
    output: &mut Output,
) -> Result<()> {
    loop {
        let request = input.at_most(tag::BASES, "a request")?;
        if (tag::REMOVE..=tag::TOUCH).contains(&request) {
            edit(tree, request, bases, input)?;
            continue;
        }
        publish_folders(tree, |_| true)?;
        match request {
            tag::LOOK => output.map(&look(tree, read_paths(input)?)?, State::write)?,
            tag::FETCH => {
                let paths = read_paths(input)?;
                let offered = Signatures::read(input, paths.len(), &mut { Signatures::ROOM })?;
                paths.iter().try_for_each(|path| send(tree, path, &offered, output))?;
            }
            tag::BASES => {
                read_paths(input)?
                    .iter()
                    .for_each(|it| bases.offer(key_of(it), tree.old_version(it)));
                bases.write(output)?;
            }
            _ => return output.flag(true).and_then(|()| output.end_turn()),
        }
        output.end_turn()?;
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
        Scope::Selected { selection, followed, omissions } => {
            let mut listing = Listing::new();
            tree.followed = followed;
            list_selected(tree, &selection, omissions.as_deref(), b"", &mut listing)?;
            Ok((listing, false))
        }
    }
}

/// Answers the survey, and says whether that is all. The host may still be reading its own folder
/// while the workspace is listed.
fn report(
    tree: &mut Tree,
    scope: Scope,
    is_review: bool,
    bases: &Bases,
    input: &mut Input,
    output: &mut Output,
) -> Result<bool> {
    let listed = list(tree, scope);
    let survey = Expectation::read(input, is_review)?;
    let (listing, has_hidden) = survey.correction.map_or(listed, |scope| list(tree, scope))?;
    let count = survey.sums.len().max(1);
    let ours = sums(&listing, count).into_iter().enumerate();
    let differs: Vec<_> = ours.map(|(group, sum)| survey.sums.get(group) != Some(&sum)).collect();
    let listing = listing.into_iter().filter(|(path, _)| differs[group_of(path, count)]).collect();
    output.flag(has_hidden)?;
    output.flag(!bases.partials.is_empty())?;
    differs.iter().try_for_each(|&differs| output.flag(differs))?;
    output.map(&listing, State::write)?;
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
