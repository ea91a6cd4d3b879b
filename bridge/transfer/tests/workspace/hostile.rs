//! Whatever a sandbox answers, a pull writes only what was selected, and never over the user's work.

use std::io::sink;

use bridge_transfer::{Conversation, Error, Sandbox, Selection, Workspace};
use fastrand::Rng;

use crate::desk::{Desk, files, versions};
use crate::forgery::{listing, workspace_stream};

struct Forger(Vec<u8>);

impl Sandbox for Forger {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        conversation(&mut &workspace_stream(&self.0)[..], &mut sink())
    }
}

fn pull(desk: &Desk, answer: Vec<u8>, pattern: &str) -> Result<(), Error> {
    let workspace = Workspace { sandbox: &Forger(answer), ..desk.workspace() };
    workspace.pull(&desk.local, &Selection::new(&[pattern])?).map(drop)
}

#[test]
fn a_forged_listing_reaches_nothing_that_it_should_not() {
    let desk = Desk::new("mkdir ../outside");
    for path in ["../outside/x", "/x", "a//b", "a/./b", "a\0b", ""] {
        let error = pull(&desk, listing(&[(path, None)]), ".").unwrap_err();
        assert!(error.message().contains("refused the transfer"), "{error}");
    }
    let links = [(".git/x", Some("1")), ("other", Some("1")), ("out/.GIT/x", Some("1"))];
    pull(&desk, listing(&links), "out").unwrap();
    pull(&desk, listing(&[("door", Some("../outside")), ("door/x", None)]), ".").unwrap();
    assert_eq!(files(&desk.local), "door=->../outside door.sandbox/x=forged");
    assert!(
        files(&desk.root.join("outside")).is_empty()
            && desk.local.join(".git/x").read_link().is_err()
    );
}

#[test]
fn no_damage_to_an_answer_makes_a_pull_destroy_or_escape() {
    let desk = Desk::new("put mine 0; put ../outside/key 0; ln -s ../outside door");
    let sound = listing(&[
        ("door/key", None),
        ("link", Some("../outside")),
        ("link/key", None),
        ("mine", None),
    ]);
    let guarded = || (versions(&desk.root.join("outside")), versions(&desk.local.join(".git")));
    let before = guarded();
    let rng = &mut Rng::with_seed(1);
    for _ in 0..300 {
        let mut answer = sound.clone();
        for _ in 0..rng.usize(..3) {
            answer[rng.usize(..sound.len())] =
                rng.choice([rng.clone().u8(..), 0, 1, b'.', b'/']).unwrap();
        }
        let _ = pull(&desk, answer, ".");
        assert_eq!(std::fs::read(desk.local.join("mine")).unwrap(), b"0");
    }
    assert_eq!(guarded(), before);
}
