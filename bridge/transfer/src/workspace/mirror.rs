//! Serves a sandbox whose runner knows only version 1 of the stream. Its workspace is copied to a
//! mirror on this machine, the conversation is held with the mirror, and a sync copies that back.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::client::Client;
use super::listing::{has_git, is_within, split};
use super::server::answer;
use super::tree::Tree;
use crate::copy::{pull_from, push_to};
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::job::{Direction, Job};
use crate::mapping::{Kind, Limits, Mapping};
use crate::sandbox::Sandbox;
use crate::stream::respond;
use crate::trail::as_path;

/// Leaves out what is in a `.git`, but not the folder, so that a pull can name it.
const INSIDE_GIT: &str = ".[gG][iI][tT]/*";

/// What a conversation needs the mirror to have.
pub(crate) enum Need {
    /// All that is at or below these paths.
    Paths(BTreeSet<Vec<u8>>),
    /// What is not ignored.
    Visible,
}

pub(crate) struct Mirror<'a> {
    pub sandbox: &'a dyn Sandbox,
    /// The workspace, in the sandbox.
    pub root: &'a Path,
    /// Where mirrors are kept from one time to the next, so that only differences travel.
    pub place: &'a Path,
}

impl Mirror<'_> {
    pub fn talk<T>(&self, need: Need, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        let whole = |source: &Path, target: &Path| Mapping {
            source: source.into(),
            target: target.into(),
            kind: Kind::Directory,
            ..Mapping::default()
        };
        match need {
            Need::Visible => {
                let mirror = self.place.join("mirror-visible");
                self.pull(Mapping { gitignore: true, ..whole(self.root, &mirror) })?;
                let (value, rules) = talk_to(&mirror, |client| {
                    Ok((work(client)?, client.rules_for_copying_back.take()))
                })?;
                if let Some(rules) = rules {
                    let back = Mapping { gitignore: true, ..whole(&mirror, self.root) };
                    let mut job = Job::new(Direction::Push, &[back], Limits::PUSH)?;
                    job.tasks[0].repository = rules;
                    job.format = Format::Older;
                    push_to(self.sandbox, &mut job)?;
                }
                Ok(value)
            }
            Need::Paths(paths) => {
                let scratch = Scratch::within(self.place)?;
                let mut mirror = scratch.path().to_owned();
                if paths.contains(&[][..]) {
                    mirror = self.place.join("mirror-all");
                    let exclude = vec![INSIDE_GIT.into()];
                    self.pull(Mapping { exclude, ..whole(self.root, &mirror) })?;
                }
                for path in paths.iter().filter(|path| !path.is_empty()) {
                    let is_covered =
                        paths.iter().any(|other| other != path && is_within(path, other));
                    if !is_covered || has_git(path) {
                        self.pull_part(&mirror, path)?;
                    }
                }
                talk_to(&mirror, work)
            }
        }
    }

    fn pull_part(&self, mirror: &Path, path: &[u8]) -> Result<()> {
        Tree::open(mirror)?.remove_all(path)?;
        let source = self.root.join(as_path(path));
        // The words of a released runner for a source that is not there, with the error's number.
        let absent = |error: &Error| {
            let about = Error::new(format_args!("sandbox: can't read {}: ", source.display()), "");
            let cause = error.message().strip_prefix(about.message()).unwrap_or_default();
            cause.ends_with("(os error 2)") || cause.ends_with("(os error 20)")
        };
        let mapping = Mapping {
            source: source.clone(),
            // No link is followed after the `.`, and the final slash says "into this folder".
            target: mirror.join(".").join(as_path(split(path).0)).join(""),
            exclude: vec![INSIDE_GIT.into()],
            ..Mapping::default()
        };
        self.pull(mapping).or_else(|error| if absent(&error) { Ok(()) } else { Err(error) })
    }

    fn pull(&self, mapping: Mapping) -> Result<()> {
        let mut job = Job::new(Direction::Pull, &[mapping], Limits::default())?;
        job.format = Format::Older;
        pull_from(self.sandbox, &mut job).map(drop)
    }
}

fn talk_to<T>(mirror: &Path, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
    let (mut requests, to_mirror) = io::pipe().map_err(Error::stream)?;
    let (from_mirror, mut replies) = io::pipe().map_err(Error::stream)?;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // A failure reaches the client as a sandbox's would.
            let _ = respond(&mut requests, &mut replies, |_, input, output| answer(input, output));
        });
        let (mut reader, mut writer) = (from_mirror, to_mirror);
        Client::talk(&mut reader, &mut writer, mirror, Format::Older, |client| {
            client.is_mirror = true;
            work(client)
        })
    })
}
