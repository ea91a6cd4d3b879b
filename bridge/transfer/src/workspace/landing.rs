//! Changes the user's folder without ever destroying what the user wrote, even at the last moment:
//! a file is first moved out of its name, and deleted only if it is still the one that was compared.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, RenameFlags, Stat};
use rustix::io::Errno;

use crate::content::copy_sparse;
use crate::draft::Draft;
use crate::entry::{Meta, inode};
use crate::folder;

/// The longest name that most file systems take, less room for a suffix.
const MAX_STEM: usize = 255 - ".sandbox-9999".len();

/// The names for the sandbox's version of `name`, to be tried in order.
pub(crate) fn names_beside(name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let length = match str::from_utf8(name) {
        Ok(text) => text.floor_char_boundary(MAX_STEM),
        Err(_) => name.len().min(MAX_STEM),
    };
    (1_u64..).map(move |number| match number {
        1 => [&name[..length], b".sandbox"].concat(),
        _ => [&name[..length], format!(".sandbox-{number}").as_bytes()].concat(),
    })
}

/// Moves a fetched file into `folder`, under a hidden name.
pub(crate) fn bring<'a>(
    stage: BorrowedFd,
    name: &[u8],
    folder: BorrowedFd<'a>,
) -> io::Result<Draft<'a>> {
    let draft = Draft::new(folder)?;
    match fs::renameat(stage, name, folder, draft.name()) {
        Err(Errno::XDEV) => copy(stage, name, folder, draft.name())?,
        moved => moved?,
    }
    Ok(draft)
}

/// Makes the file or link `name` appear in the folder `to` as well, as `new_name`.
pub(crate) fn duplicate(
    from: BorrowedFd,
    name: &[u8],
    to: BorrowedFd,
    new_name: &[u8],
) -> io::Result<()> {
    if fs::linkat(from, name, to, new_name, AtFlags::empty()).is_ok() {
        return Ok(());
    }
    match folder::read_link(from, name) {
        Ok(text) => Ok(fs::symlinkat(&text[..], to, new_name)?),
        Err(_) => copy(from, name, to, new_name),
    }
}

pub(crate) fn copy(
    from: BorrowedFd,
    name: &[u8],
    to: BorrowedFd,
    new_name: &[u8],
) -> io::Result<()> {
    let (original, stat) = folder::open_file(from, name, false)?;
    let copy = folder::create_file(to, new_name)?;
    copy_sparse(&original, &copy, &original.metadata()?, || Ok(()))?;
    Ok(fs::fchmod(copy.as_fd(), folder::mode(Meta::of(&stat).mode))?)
}

/// Gives `from` the name `to`, unless that is taken.
pub(crate) fn rename_if_free(folder: BorrowedFd, from: &[u8], to: &[u8]) -> io::Result<bool> {
    match fs::renameat_with(folder, from, folder, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST) => Ok(false),
        Err(cause) if is_unsupported(cause) => match folder::look(folder, to)? {
            Some(_) => Ok(false),
            None => Ok(fs::renameat(folder, from, folder, to).map(|()| true)?),
        },
        other => Ok(other.map(|()| true)?),
    }
}

/// Puts the draft in the place of `name`, if that is still as `seen`.
pub(crate) fn replace(
    folder: BorrowedFd,
    draft: &mut Draft,
    name: &[u8],
    seen: &Stat,
) -> io::Result<bool> {
    if !is_as_seen(folder, name, seen)? {
        return Ok(false);
    }
    let exchange = |draft: &Draft| {
        fs::renameat_with(folder, draft.name(), folder, name, RenameFlags::EXCHANGE)
    };
    match exchange(draft) {
        Err(Errno::NOENT) => Ok(false),
        Err(cause) if is_unsupported(cause) => {
            Ok(fs::renameat(folder, draft.name(), folder, name).map(|()| true)?)
        }
        Err(cause) => Err(cause.into()),
        Ok(()) if is_as_seen(folder, draft.name(), seen).unwrap_or(false) => Ok(true),
        Ok(()) => Ok(exchange(draft).map(|()| false).inspect_err(|_| draft.keep())?),
    }
}

/// Deletes `name`, if it is still as `seen`.
pub(crate) fn delete(folder: BorrowedFd, name: &[u8], seen: &Stat) -> io::Result<bool> {
    if !is_as_seen(folder, name, seen)? {
        return Ok(false);
    }
    let mut draft = Draft::new(folder)?;
    fs::renameat(folder, name, folder, draft.name())?;
    if is_as_seen(folder, draft.name(), seen).unwrap_or(false) {
        return Ok(true);
    }
    // If the name has been taken again meanwhile, the user has saved a later version still.
    rename_if_free(folder, draft.name(), name).map(|_| false).inspect_err(|_| draft.keep())
}

fn is_as_seen(folder: BorrowedFd, name: &[u8], seen: &Stat) -> io::Result<bool> {
    let stamp = |stat: &Stat| (inode(stat), Meta::of(stat), stat.st_size);
    Ok(folder::look(folder, name)?.is_some_and(|now| stamp(&now) == stamp(seen)))
}

/// Network file systems have only the plain rename.
fn is_unsupported(cause: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&cause)
}
