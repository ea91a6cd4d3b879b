//! The host's end of a conversation about a workspace. Nothing that the sandbox says is trusted.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

use super::listing::{
    Listing, MAX_ENTRIES, PERMISSIONS, State, group_of, has_draft, read_map, read_mode, sums,
    write_paths,
};
use super::omissions::Omissions;
use super::request::{Expectation, Scope, tag};
use super::selection::Selection;
use super::tree::Tree;
use super::wanted::Wanted;
use crate::content::{Arrival, Received, Signatures, Span, receive_content, send_content};
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder;
use crate::format::Format;
use crate::gitignore::{IgnoreFiles, Rules};
use crate::mapping::{Limits, Meter};
use crate::sandbox::{Sandbox, ask};
use crate::stream::{Input, Output, version};
use crate::survey::MAX_GROUPS;
use crate::trail::{Allowance, as_bytes, as_path, key_of};

const ENTRIES_PER_GROUP: usize = 64;

pub(crate) struct Client<'a> {
    input: Input<'a>,
    output: Output<'a>,
    root: &'a Path,
    pub version: u8,
    pub format: Format,
    /// The rules of the scope that was sent ahead, if one was.
    guessed: Option<Rules>,
    is_over: bool,
    /// What the sandbox has offered to build files from.
    signatures: Signatures,
    /// Whether it has kept parts of files whose transfer was cut short.
    pub has_partials: bool,
    /// Whether the workspace has anything that the survey passed over.
    pub has_hidden: bool,
}

impl Client<'_> {
    /// Has `work` talk about the workspace at `root`, and waits until all that it asked is done.
    /// It must begin with a survey, and be ready to start again in another format.
    pub fn talk<T>(
        sandbox: &dyn Sandbox,
        root: &Path,
        version: u8,
        mut work: impl FnMut(&mut Client) -> Result<T>,
    ) -> Result<T> {
        ask(sandbox, |format, reader, writer| {
            let mut client = Client {
                input: Input::new(reader, "sandbox", version),
                output: Output::speaking(writer, version),
                root,
                version,
                format,
                guessed: None,
                is_over: false,
                signatures: Signatures::default(),
                has_partials: false,
                has_hidden: false,
            };
            let result = work(&mut client).and_then(|value| client.end().map(|()| value));
            // A sandbox that fails says why and leaves, and the host first notices by a failed write.
            result.map_err(|error| match client.output.is_broken() {
                true => client.input.last_words().unwrap_or(error),
                false => error,
            })
        })
    }

    fn end(&mut self) -> Result<()> {
        if !self.is_over {
            self.output.number(tag::END)?;
            self.output.end_turn()?;
            self.input.flag()?;
        }
        Ok(())
    }

    /// Has the sandbox start on a survey that is still to come, with the same `hidden` paths and
    /// most likely the same `rules`.
    pub fn look_ahead(&mut self, rules: &Rules, hidden: &BTreeSet<Vec<u8>>) -> Result<()> {
        self.open(&Scope::Visible { rules: rules.clone(), hidden: hidden.clone() })?;
        self.guessed = Some(rules.clone());
        self.output.release()
    }

    fn open(&mut self, scope: &Scope) -> Result<()> {
        self.output.bytes(as_bytes(self.root))?;
        scope.write(&mut self.output)
    }

    /// What the workspace has within `scope`. Only where that is not `expected` does it travel.
    /// With `ends_if_same`, nothing more may be asked if it is all as expected.
    pub fn survey(
        &mut self,
        scope: Scope,
        mut expected: Listing,
        ends_if_same: bool,
    ) -> Result<Listing> {
        let count = (expected.len() / ENTRIES_PER_GROUP).clamp(1, MAX_GROUPS);
        let most = match scope {
            Scope::Visible { .. } => MAX_ENTRIES,
            Scope::Selected { .. } => Limits::default().max_entries,
        };
        let sums = sums(&expected, count);
        let correction = match (self.guessed.take(), &scope) {
            (None, _) => self.open(&scope).map(|()| None)?,
            (Some(guessed), Scope::Visible { rules, .. }) if guessed == *rules => None,
            (Some(_), _) => Some(scope),
        };
        Expectation { correction, sums, ends_if_same }.write(&mut self.output)?;
        self.output.end_turn()?;
        self.has_hidden = self.input.flag()?;
        self.has_partials = self.input.flag()?;
        let differs = (0..count).map(|_| self.input.flag()).collect::<Result<Vec<_>>>()?;
        self.is_over = ends_if_same && !differs.contains(&true);
        expected.retain(|path, _| !differs[group_of(path, count)]);
        let mut found = read_map(&mut self.input, most, State::read)?;
        found.retain(|path, _| !has_draft(path));
        expected.extend(found);
        Ok(expected)
    }

    /// Opens a conversation that will ask only about paths that it names.
    pub fn survey_nothing(&mut self) -> Result<()> {
        let none = || Omissions::beside(&Rules::new(), &IgnoreFiles::new(), std::iter::empty());
        let scope = Scope::Selected {
            selection: Selection::new(&[] as &[&Path])?,
            followed: BTreeSet::new(),
            omissions: (self.version == version::REVIEW).then(|| Rc::new(none())),
        };
        self.survey(scope, Listing::new(), false).map(drop)
    }

    /// What is at these paths, ignored or not.
    pub fn look(&mut self, paths: &BTreeSet<Vec<u8>>) -> Result<Listing> {
        if paths.is_empty() || self.is_over {
            return Ok(Listing::new());
        }
        self.ask(tag::LOOK, paths)?;
        let mut found = read_map(&mut self.input, paths.len() as u64, State::read)?;
        found.retain(|path, _| paths.contains(path));
        Ok(found)
    }

    /// Writes each file under the new name that `place` gives, and says what came. That may be newer
    /// than the survey, and lacks a file that vanished or can't be read.
    pub fn fetch(
        &mut self,
        Wanted { files, home, bases }: &mut Wanted,
        meter: &mut Meter,
        mut place: impl FnMut(&[u8]) -> Result<(Rc<OwnedFd>, Vec<u8>)>,
    ) -> Result<Listing> {
        let mut fetched = Listing::new();
        if files.is_empty() {
            return Ok(fetched);
        }
        self.output.number(tag::FETCH)?;
        self.output.list(files.keys(), |output, path| output.bytes(path))?;
        bases.write(&mut self.output)?;
        self.output.end_turn()?;
        let bytes = &mut Allowance::bytes(Limits::default().max_bytes);
        for path in files.keys() {
            if !self.input.flag()? {
                continue;
            }
            let mode = read_mode(&mut self.input)?;
            let (holder, name) = place(path)?;
            let shown = as_path(path);
            let old = &mut || home.old_version(path);
            let arrival = Arrival { draft: (holder.as_fd(), &name), path, shown, bases, old };
            let progress = &mut |count| meter.add_bytes(count);
            let Received { file, size, hash } =
                receive_content(&mut self.input, arrival, bytes, progress)?;
            rustix::fs::fchmod(&file, folder::mode(mode))
                .map_err(|cause| Error::file("set the mode of", shown, cause))?;
            fetched.insert(path.clone(), State::File { mode, size, hash });
        }
        Ok(fetched)
    }

    /// Asks what the sandbox could build these files from, before any of them is put.
    pub fn ask_for_bases(&mut self, paths: &BTreeSet<Vec<u8>>) -> Result<()> {
        if self.format == Format::Parts && !paths.is_empty() {
            self.ask(tag::BASES, paths)?;
            let room = &mut { Signatures::ROOM };
            self.signatures = Signatures::read(&mut self.input, paths.len(), room)?;
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &[u8]) -> Result<()> {
        self.begin(tag::REMOVE, path)
    }

    pub fn touch(&mut self, path: &[u8], mode: u32) -> Result<()> {
        self.begin(tag::TOUCH, path)?;
        self.output.number(mode.into())
    }

    /// Makes `path` what it is in `tree`, where it was found as `state`, and says what was sent.
    /// Unless it `keeps_time`, a file gets the sandbox's present time. `progress` sees its content.
    pub fn put(
        &mut self,
        tree: &mut Tree,
        (path, state): (&[u8], &State),
        keeps_time: bool,
        progress: &mut dyn FnMut(Span),
    ) -> Result<Option<State>> {
        match state {
            State::Folder(mode) => {
                self.begin(tag::FOLDER, path)?;
                self.output.number(mode.0.into())?;
            }
            State::Link(text) => {
                self.begin(tag::LINK, path)?;
                self.output.bytes(text)?;
            }
            _ => {
                let Some((file, stat)) = tree.open_file(path)? else {
                    return self.remove(path).map(|()| None);
                };
                let meta = Meta::of(&stat).limited(PERMISSIONS, None);
                let size = stat.st_size as u64;
                self.begin(tag::FILE, path)?;
                meta.write(&mut self.output)?;
                self.output.flag(keeps_time)?;
                let signature = self.signatures.of(key_of(path));
                let shown = &tree.path(path);
                let hash =
                    send_content(&mut self.output, (&file, size), signature, shown, progress)?;
                return Ok(Some(State::File { mode: meta.mode, size, hash }));
            }
        }
        Ok(Some(state.clone()))
    }

    fn begin(&mut self, tag: u64, path: &[u8]) -> Result<()> {
        self.output.number(tag)?;
        self.output.bytes(path)
    }

    fn ask(&mut self, tag: u64, paths: &BTreeSet<Vec<u8>>) -> Result<()> {
        self.output.number(tag)?;
        write_paths(&mut self.output, paths)?;
        self.output.end_turn()
    }
}
