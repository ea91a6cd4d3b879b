//! This project's own tree goes in, and a commit made inside comes back.

use end_to_end::{Kind, root};

use crate::desk::Desk;

fn makes_the_round_trip(kind: Kind) {
    let Some(desk) = Desk::on(kind) else { return };
    // A copy, since the checkout may be anyone's, shallow or a linked worktree, and must not change.
    let mut copy = desk.command(
        r#"git config --global safe.directory '*'; git init -q
        git fetch -q --update-shallow "$CHECKOUT" HEAD; git reset -q --hard FETCH_HEAD; git tag -am start start"#,
    );
    let copied = copy.env("CHECKOUT", root()).output().unwrap();
    assert!(copied.status.success(), "{copied:?}");
    desk.sh("echo mine >> README.md; echo staged >> LICENSE; git add LICENSE");
    desk.sync_and_compare();

    let made = desk.sh("inside 'echo theirs >> ARCHITECTURE.md; git commit -qm Theirs ARCHITECTURE.md; git describe'");
    assert!(made.starts_with("start-1-g"), "{made}");
    let printed = desk.sh("hh fetch $LEASE");
    desk.sh(&printed.split_once("to merge:").unwrap().1.replace("LEASE", "$LEASE"));
    assert_eq!(desk.sh("git describe"), made);
    assert_eq!(desk.sh("tail -qn1 ARCHITECTURE.md README.md LICENSE"), "theirs\nmine\nstaged\n");
    desk.sync_and_compare();
}

#[test]
fn on_the_local_bridge() {
    makes_the_round_trip(Kind::Isolated);
}

#[test]
fn on_workerd() {
    makes_the_round_trip(Kind::Workerd);
}
