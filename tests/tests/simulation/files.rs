//! What stands for a sandbox's files, and for the platform that keeps copies of them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use bridge_leases::{Origin, Outcome};
use bridge_wire::ids::Generation;

#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The programs that have finished here, each of which stands for a write.
    pub written: BTreeSet<usize>,
    /// The generation that sealed them, and the command ids that it had used.
    pub used_ids: Option<(Generation, BTreeSet<String>)>,
    pub marks: Vec<String>,
    pub is_set_up: bool,
}

#[derive(Default)]
pub struct Storage {
    /// A handle is an index into these.
    saved: RefCell<Vec<Files>>,
    /// The handles that are kept under each key, which cost space until that key is destroyed.
    pub kept: RefCell<BTreeMap<Generation, Vec<usize>>>,
    /// Whether a restore quietly gives an empty sandbox, as the worst of platforms might.
    pub forgets: Cell<bool>,
}

impl Storage {
    pub fn keep(&self, key: &Generation, files: Files) -> Outcome {
        let handle = self.saved.borrow().len();
        self.saved.borrow_mut().push(files);
        self.kept.borrow_mut().entry(key.clone()).or_default().push(handle);
        Outcome::Saved { handle: handle.to_string(), bytes: None }
    }

    pub fn read(&self, handle: &str) -> Files {
        self.saved.borrow()[handle.parse::<usize>().unwrap()].clone()
    }

    pub fn restore(&self, origin: &Option<Origin>) -> Files {
        let (
            Some(
                Origin::Own { handle } | Origin::Snapshot { handle, .. } | Origin::Fork { handle },
            ),
            false,
        ) = (origin, self.forgets.get())
        else {
            return Files::default();
        };
        self.read(handle)
    }
}
