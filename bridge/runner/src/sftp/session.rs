//! One client's open files, and the answer to each of its requests.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, ReadDir};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, symlink};
use std::path::PathBuf;

use russh_sftp::protocol::{self, Attrs, Data, Handle, Name, Packet, StatusCode};

use super::attributes;
use super::extensions::{self, MOST_DATA_BYTES};
use super::paths::{checked, resolve};

/// So many of the longest names still fit in a packet.
const NAMES_AT_ONCE: usize = 100;

enum Opened {
    File(File),
    Directory(ReadDir),
}

#[derive(Default)]
pub struct Session {
    opened: HashMap<String, Opened>,
    handles_given: u64,
}

impl Session {
    /// The end of a file or a directory is the error `UnexpectedEof`.
    pub fn answer(&mut self, request: Packet) -> io::Result<Packet> {
        let id = request.get_request_id();
        let described = |it: Metadata| Attrs { id, attrs: attributes::of(&it) }.into();
        let named = |path: PathBuf| {
            Name { id, files: vec![protocol::File::dummy(path.to_string_lossy())] }.into()
        };
        Ok(match request {
            Packet::Init(_) => extensions::version().into(),
            Packet::Open(it) => {
                let mut options = OpenOptions::from(it.pflags);
                options.mode(it.attrs.permissions.unwrap_or(0o666));
                self.keep(id, Opened::File(options.open(checked(&it.filename)?)?))
            }
            Packet::OpenDir(it) => self.keep(id, Opened::Directory(checked(&it.path)?.read_dir()?)),
            Packet::Read(it) => {
                let mut data = vec![0; it.len.min(MOST_DATA_BYTES) as usize];
                match self.file(&it.handle)?.read_at(&mut data, it.offset)? {
                    0 if it.len > 0 => return Err(ErrorKind::UnexpectedEof.into()),
                    count => data.truncate(count),
                }
                Data { id, data }.into()
            }
            Packet::ReadDir(it) => Name { id, files: self.next_names(&it.handle)? }.into(),
            Packet::Stat(it) => described(checked(&it.path)?.metadata()?),
            Packet::Lstat(it) => described(checked(&it.path)?.symlink_metadata()?),
            Packet::Fstat(it) => described(self.file(&it.handle)?.metadata()?),
            Packet::RealPath(it) => named(resolve(checked(&it.path)?)?),
            Packet::ReadLink(it) => named(checked(&it.path)?.read_link()?),
            Packet::Extended(it) => extensions::answer(it, |handle| self.file(handle))?,
            other => self.change(other).map(|()| Packet::error(id, StatusCode::Ok))?,
        })
    }

    /// Carries out a request whose answer is only a status.
    fn change(&mut self, request: Packet) -> io::Result<()> {
        match request {
            Packet::Write(it) => self.file(&it.handle)?.write_all_at(&it.data, it.offset),
            Packet::Close(it) => self.opened.remove(&it.handle).map(drop).ok_or_else(bad_handle),
            Packet::SetStat(it) => {
                let path = checked(&it.path)?;
                if let Some(size) = it.attrs.size {
                    File::options().write(true).open(path)?.set_len(size)?;
                }
                attributes::set(path, &it.attrs)
            }
            Packet::FSetStat(it) => {
                let file = self.file(&it.handle)?;
                it.attrs.size.map(|size| file.set_len(size)).transpose()?;
                attributes::set(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(), &it.attrs)
            }
            Packet::Remove(it) => fs::remove_file(checked(&it.filename)?),
            Packet::MkDir(it) => {
                let mode = it.attrs.permissions.unwrap_or(0o777);
                DirBuilder::new().mode(mode).create(checked(&it.path)?)
            }
            Packet::RmDir(it) => fs::remove_dir(checked(&it.path)?),
            // A client that means to replace a file uses the extension for that.
            Packet::Rename(it) => match checked(&it.newpath)? {
                taken if taken.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
                free => fs::rename(checked(&it.oldpath)?, free),
            },
            // OpenSSH sends these two the other way round, and every client has followed it.
            Packet::Symlink(it) => symlink(checked(&it.linkpath)?, checked(&it.targetpath)?),
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    fn keep(&mut self, id: u32, opened: Opened) -> Packet {
        self.handles_given += 1;
        let handle = self.handles_given.to_string();
        self.opened.insert(handle.clone(), opened);
        Handle { id, handle }.into()
    }

    fn file(&self, handle: &str) -> io::Result<&File> {
        match self.opened.get(handle) {
            Some(Opened::File(file)) => Ok(file),
            _ => Err(bad_handle()),
        }
    }

    fn next_names(&mut self, handle: &str) -> io::Result<Vec<protocol::File>> {
        let Some(Opened::Directory(entries)) = self.opened.get_mut(handle) else {
            return Err(bad_handle());
        };
        let listed =
            entries.filter_map(|entry| entry.map(|it| attributes::listed(&it)).transpose());
        let names: Vec<_> = listed.take(NAMES_AT_ONCE).collect::<io::Result<_>>()?;
        if names.is_empty() { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(names) }
    }
}

fn bad_handle() -> io::Error {
    io::Error::other("the handle names nothing of that kind that is open")
}
