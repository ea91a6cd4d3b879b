//! What can't be read is named and skipped, and is never taken for a deletion.

use bridge_transfer::WorkRules;

use crate::desk::{Desk, files, names, obey_modes};

const SENT: &str = "put .gitignore out; put a 0; put d/x 0; put f 0; git add .";

#[test]
fn a_pull_brings_the_rest() {
    obey_modes();
    let desk = Desk::synced(SENT);
    desk.there("put a 1; put f 1; put out/x 1; chmod 0 d f out");
    assert_eq!(names(&desk.pull(&["."]).unreadable), "d f");
    assert_eq!(names(&desk.pull(&["d/x"]).unreadable), "d");
    assert_eq!(files(&desk.local), "a=1 d/x=0 f=0");
    desk.there("chmod 700 d f out; put d/x 1; put a 2");
    desk.here("chmod 0 d");
    assert_eq!(names(&desk.pull(&["."]).unreadable_here), "d/x");
    desk.here("chmod 700 d");
    desk.pull(&["."]);
    assert_eq!(files(&desk.local), "a=2 d/x=1 f=1");
}

#[test]
fn a_sync_sends_the_rest() {
    obey_modes();
    let desk = Desk::synced(SENT);
    desk.there("put theirs/closed/x 1; chmod 0 theirs/closed");
    desk.here("put a 1; put f 1; put mine/x 1; put theirs file; chmod 0 d f mine");
    assert_eq!(names(&desk.sync().unreadable), "d f mine theirs");
    desk.there("chmod 700 theirs/closed");
    desk.here("chmod 700 d f mine");
    assert_eq!(files(&desk.remote), "a=1 d/x=0 f=0 theirs/closed/x=1");
    assert!(desk.warnings.take().is_empty());
}

#[test]
fn work_is_not_taken_for_saved_while_a_folder_of_it_is_closed() {
    obey_modes();
    let desk = Desk::synced(SENT);
    desk.there("put new/x 1; chmod 0 new");
    let rules = WorkRules { names: &[], mounted: Vec::new(), tracked: Vec::new() };
    let rescued = desk.workspace().rescue(&desk.root.join("saved"), &rules, true);
    desk.there("chmod 700 new");
    assert!(rescued.err().unwrap().message().contains("new can't be read"));
}
