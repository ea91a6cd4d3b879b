//! What the host asks of a workspace. It opens with a survey, and any requests follow.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::listing::{MAX_ENTRIES, read_paths, write_paths};
use super::omissions::Omissions;
use super::selection::Selection;
use crate::error::Result;
use crate::gitignore::{Repository, Rules, read_rules};
use crate::stream::{Input, Output};
use crate::survey::MAX_GROUPS;
use crate::trail::{MAX_PATH, as_path};

/// The first value of each request.
pub(crate) mod tag {
    pub const END: u64 = 0;
    /// The states of some paths, ignored or not.
    pub const LOOK: u64 = 1;
    /// The contents of some files, less the chunks that the host offers.
    pub const FETCH: u64 = 2;
    /// Deletes a file or link, or a folder if it is empty. This and the next four have no reply.
    pub const REMOVE: u64 = 3;
    pub const FOLDER: u64 = 4;
    pub const LINK: u64 = 5;
    pub const FILE: u64 = 6;
    /// Gives a file a mode, and the present time.
    pub const TOUCH: u64 = 7;
    /// The chunks that some large files could be built from.
    pub const BASES: u64 = 8;
}

/// Which entries a survey covers.
pub(crate) enum Scope {
    /// What is not ignored, and the `hidden` paths as well.
    Visible { rules: Rules, hidden: BTreeSet<Vec<u8>> },
    /// What is selected, by way of the `followed` links. Only a review has `omissions`.
    Selected { selection: Selection, followed: BTreeSet<Vec<u8>>, omissions: Option<Rc<Omissions>> },
}

impl Scope {
    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.flag(matches!(self, Self::Selected { .. }))?;
        match self {
            Self::Visible { rules, hidden } => {
                output.map(rules, Repository::write)?;
                write_paths(output, hidden)
            }
            Self::Selected { selection, followed, omissions } => {
                output.list(&selection.patterns, |output, pattern| output.bytes(&pattern.text))?;
                write_paths(output, followed)?;
                omissions.iter().try_for_each(|omissions| omissions.write(output))
            }
        }
    }

    pub fn read(input: &mut Input, is_review: bool) -> Result<Self> {
        if !input.flag()? {
            return Ok(Self::Visible { rules: read_rules(input)?, hidden: read_paths(input)? });
        }
        let pattern = |input: &mut Input| Ok(as_path(b".").join(as_path(&input.bytes(MAX_PATH)?)));
        let selection = Selection::new(&input.list(MAX_ENTRIES, pattern)?)?;
        let followed = read_paths(input)?;
        let omissions = is_review.then(|| Omissions::read(input).map(Rc::new)).transpose()?;
        Ok(Self::Selected { selection, followed, omissions })
    }
}

/// The end of a survey, which follows the workspace's path and a scope.
pub(crate) struct Expectation {
    /// It takes the place of that scope, which the host sent ahead as a guess.
    pub correction: Option<Scope>,
    /// The sums of the listing that the host expects. Only groups that differ are sent.
    pub sums: Vec<u128>,
    /// If none differs, the conversation is over.
    pub ends_if_same: bool,
}

impl Expectation {
    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.list(&self.correction, |output, scope| scope.write(output))?;
        output.list(self.sums.iter().copied(), Output::hash)?;
        output.flag(self.ends_if_same)
    }

    pub fn read(input: &mut Input, is_review: bool) -> Result<Self> {
        let correction = input.list(1, |input| Scope::read(input, is_review))?.pop();
        let sums = input.list(MAX_GROUPS as u64, Input::hash)?;
        Ok(Self { correction, sums, ends_if_same: input.flag()? })
    }
}
