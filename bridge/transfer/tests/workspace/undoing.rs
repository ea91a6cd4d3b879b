//! The last pull can be taken back, and that loses nothing either.

use bridge_transfer::undo_pull;

use crate::desk::{Desk, files, names, obey_modes, sh};

#[test]
fn an_undo_leaves_what_was_edited_since_and_saves_what_it_replaces() {
    let desk = Desk::synced("put a 0; put b 0; put d/x 0");
    desk.there("put a 1; put b 1; rm -r d; put new/x 1");
    desk.pull(&["."]);
    desk.here("put b edited");
    desk.replace_sandbox();
    let undone = undo_pull(&desk.state, &desk.local.join("new"), None).unwrap();
    assert_eq!((&*files(&desk.local), &*names(&undone.left)), ("a=0 b=edited d/x=0", "b"));
    assert!(!desk.local.join("new").exists());
    assert_eq!(files(&undone.changed.saved_in.unwrap()), "a=1 new/x=1");
    assert_eq!(sh(&undone.earlier_in.unwrap(), "cat b"), "0");
    assert!(desk.undo().unwrap_err().message().contains("no pull"));
}

#[test]
fn the_pull_of_another_sandbox_is_not_taken_back() {
    let desk = Desk::synced("put a 0");
    desk.there("put a 1");
    desk.pull(&["."]);
    let error = undo_pull(&desk.state, &desk.local, Some(&desk.state.join("other"))).unwrap_err();
    assert!(error.message().contains("another sandbox"), "{error}");
    assert_eq!(files(&desk.local), "a=1");
}

#[test]
fn a_pull_that_failed_half_way_is_the_one_that_is_taken_back() {
    obey_modes();
    let desk = Desk::synced("put a 0; put b 0; put d/x 0");
    desk.there("put a 1; put b 1; put d/x 1");
    desk.pull(&["a"]);
    desk.here("chmod 555 d");
    desk.try_pull(&["."]).unwrap_err();
    desk.here("chmod 755 d");
    assert_eq!(files(&desk.local), "a=1 b=1 d/x=0");
    desk.undo().unwrap();
    assert_eq!(files(&desk.local), "a=1 b=0 d/x=0");
}
