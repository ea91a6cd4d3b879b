//! What a pull does at one path, given its base, the sandbox's state ("theirs") and the folder's
//! ("ours"). Only files and links can clash.

use super::listing::State;
use super::results::Results;

/// A larger result is nobody's work, and copies of each build would fill the state folder.
const MOST_RESULT_BYTES: u64 = 16 << 20;

/// A path that the sandbox changed.
#[derive(Default)]
pub(crate) struct Change {
    pub base: Option<State>,
    pub theirs: Option<State>,
    /// What the folder had when the two were compared.
    pub ours: Option<State>,
    /// Set if no sync sent the path. A file there that a pull wrote before this time is replaced.
    pub result_before: Option<u64>,
    /// Whether the path is made again if the user has deleted it.
    pub returns: bool,
    /// The name of the sandbox's file in the stage, once it has been fetched.
    pub staged: Option<Vec<u8>>,
    /// The file that has the lines of both that and `ours`, and its name in the stage.
    pub merged: Option<(State, Vec<u8>)>,
}

#[derive(PartialEq)]
pub(crate) enum Verdict {
    Agreed,
    Take,
    MergeLines,
    Clash,
}

impl Change {
    /// Whether a copy of `ours` is kept if that gives way.
    pub fn saves(&self, ours: &State) -> bool {
        ours.is_leaf() && (!self.returns || ours.size() <= MOST_RESULT_BYTES)
    }

    pub fn judge(&self, path: &[u8], ours: Option<&State>, results: &Results) -> Verdict {
        let [base, theirs, ours] = [self.base.as_ref(), self.theirs.as_ref(), ours]
            .map(|state| state.filter(|state| !state.is_folder()));
        let is_result =
            ours.zip(self.result_before).is_some_and(|(ours, time)| results.has(path, ours, time));
        if ours == theirs {
            Verdict::Agreed
        } else if theirs.is_some() && (is_result || ours.is_none() && self.returns) {
            Verdict::Take
        } else if theirs == base {
            Verdict::Agreed
        } else if ours == base {
            Verdict::Take
        } else if self.merged.is_some() && ours == self.ours.as_ref() {
            Verdict::MergeLines
        } else {
            Verdict::Clash
        }
    }
}
