//! `pull` and `sync` act on the lease's folder, and say what they did.

use serde_json::{Value, json};

use crate::desk::Desk;

#[test]
fn a_pull_lists_what_it_would_do_does_that_and_is_taken_back() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("commit c \"$(seq 9)\"; hh sync $LEASE; sed -i s/1/mine/ c");
    desk.sh("inside 'echo 1 | tee a new; rm b; sed -i s/9/theirs/ c'");
    let before = desk.files();
    let listed = "add new\nupdate a\nmerge c\ndelete b\n";
    assert_eq!((&*desk.sh("hh pull $LEASE --dry-run"), desk.files()), (listed, before.clone()));
    let patched =
        desk.sh("cp -a . ~/copy; hh diff $LEASE > ~/patch; cd ~/copy; git apply ~/patch; cksum *");
    let pulled = desk.attempt("hh pull $LEASE");
    assert_eq!((pulled.code, &*pulled.stdout), (Some(0), listed));
    let summary = "pulled: 1 added, 1 updated, 1 merged, 1 deleted; earlier versions are in /";
    assert!(pulled.stderr.starts_with(summary), "{}", pulled.stderr);
    assert_eq!(desk.sh("hh diff $LEASE; cksum *"), patched);

    desk.sh("hh pull --undo");
    assert_eq!(desk.files(), before);
    let again: Value = serde_json::from_str(&desk.sh("hh --json pull $LEASE c")).unwrap();
    assert_eq!((&again["merged"], &again["deleted"]), (&json!(["c"]), &json!([])));
}

#[test]
fn from_a_subfolder_or_from_elsewhere_a_command_acts_on_the_folder_that_was_synced() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("mkdir part ~/elsewhere; commit part/x 0; sync");
    for (place, text) in [("part", "1"), ("~/elsewhere", "2")] {
        desk.sh(&format!("inside 'echo {text} > a'; (cd {place}; hh pull $LEASE); grep {text} a"));
        let run = format!("hh run --lease $LEASE -n --pull . -- sh -c 'echo {text} > b'");
        desk.sh(&format!("(cd {place}; {run}); grep {text} b"));
        desk.sh(&format!("echo {text} > c; cd {place}; hh sync $LEASE; inside 'grep {text} c'"));
    }
    desk.sh("echo 3 > c; cd part; sync; inside 'grep 3 c; test -e part/x'");
    assert_eq!(desk.sh("ls -A part; ls -A ~/elsewhere"), "x\n");

    for script in ["hh sync $LEASE part", "cd ~/elsewhere; hh run --lease $LEASE --sync . -- true"]
    {
        assert!(desk.refused(script).contains("--switch-folder"));
    }
    assert_eq!(desk.sh("hh sync $LEASE part --switch-folder; inside ls"), "x\n");
    assert!(desk.refused("mv part moved; hh pull $LEASE").contains("--moved-to DIR"));
    desk.sh("inside 'echo 4 > new; rm x'");
    assert_eq!(desk.sh("hh pull $LEASE --into ~/elsewhere"), "add new\n");
    assert_eq!(desk.sh("hh pull $LEASE --moved-to moved; hh pull $LEASE"), "add new\ndelete x\n");
}
