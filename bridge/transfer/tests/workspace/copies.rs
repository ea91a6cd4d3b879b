//! A person's copies, and transfers that meet.

use std::path::Path;
use std::sync::mpsc;

use bridge_transfer::{
    Conversation, Error, Format, Kind, Mapping, Sandbox, copy_across, copy_in, copy_out, push,
    serve,
};

use crate::desk::{Desk, files, sh};

fn map(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Mapping {
    Mapping { source: source.as_ref().into(), target: target.as_ref().into(), ..Mapping::default() }
}

#[test]
fn a_copy_out_writes_into_no_git_folder_that_was_not_named() {
    let desk = Desk::new("mkdir .git/hooks; ln -s .git/hooks door");
    desk.there("put .git/hooks/x 1; put a/.Git/config 1; put a/f 1");
    let copy = |source: &str, target: &str| {
        copy_out(&desk, &map(desk.remote.join(source), desk.local.join(target)), &desk.state)
    };
    copy(".", "").unwrap();
    assert!(copy("a/f", "door/x").unwrap_err().message().contains("into a .git"));
    assert_eq!(
        (&*files(&desk.local), &*files(&desk.local.join(".git/hooks"))),
        ("a/f=1 door=->.git/hooks", "")
    );
    copy("a/f", ".git/hooks/").unwrap();
    copy(".git", "").unwrap();
    assert_eq!(files(&desk.local.join(".git/hooks")), "f=1 x=1");
}

#[test]
fn no_push_follows_a_sandboxs_link_out_of_the_tree() {
    for by_copy in [false, true] {
        let desk = Desk::synced("put ../outside/key secret; put ../shared/s 0");
        desk.there(
            "put t/f 1; ln -s f t/near; ln -s ../../outside t/far; ln -s ../../outside/key t/key",
        );
        match by_copy {
            true => drop(
                copy_out(&desk, &map(desk.remote.join("t"), &desk.local), &desk.state).unwrap(),
            ),
            false => drop(desk.pull(&["."])),
        }
        desk.here("mv t u; ln -s ../../shared u/mine; ln -s far/key u/through");
        desk.replace_sandbox();
        let send = |source: &str| {
            let mapping =
                Mapping { follow_symlinks: true, ..map(desk.local.join(source), &desk.remote) };
            copy_in(&desk, &mapping, &desk.state)
        };
        for source in ["u/key", "u/far/key", "u/far/.", "u/through"] {
            assert!(
                send(source).unwrap_err().message().contains("came from a sandbox"),
                "{source}"
            );
        }
        assert!(desk.workspace().sync(&desk.local.join("u/far"), &mut drop).is_err());
        send("u/.").unwrap();
        let sent =
            "f=1 far=->../../outside key=->../../outside/key mine/s=0 near=1 through=->far/key";
        assert_eq!(files(&desk.remote), sent);
    }
}

#[test]
fn a_copy_between_sandboxes_lands_as_cp_would_put_it() {
    let from = Desk::new("true");
    let to = Desk::new("true");
    from.there("put d/f 1; put d/.git/HEAD 1; ln -s /etc/hostname d/link");
    for (source, target) in [("d", ""), ("d/f", "g"), ("d/.", "e")] {
        copy_across(&from, &to, &map(from.remote.join(source), to.remote.join(target))).unwrap();
    }
    let tree = |name| format!("{name}/.git/HEAD=1 {name}/f=1 {name}/link=->/etc/hostname");
    assert_eq!(files(&to.remote), format!("{} {} g=1", tree("d"), tree("e")));
}

/// Gives up at once where it would have to wait for its turn.
struct Impatient<'a>(&'a Desk);

impl Sandbox for Impatient<'_> {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        self.0.converse(conversation)
    }

    fn is_stopped(&self) -> bool {
        true
    }
}

#[test]
fn a_transfer_waits_for_one_whose_target_overlaps_and_for_no_other() {
    let desk = Desk::new("put f 0; mkdir ../area");
    sh(&desk.remote, "put g 1");
    let busy = desk.root.join("area/busy");
    let first = [Mapping { kind: Kind::Directory, ..map(&desk.local, &busy) }];
    let (stdin, to_stdin) = std::io::pipe().unwrap();
    let (from_stdout, stdout) = std::io::pipe().unwrap();
    let (started, has_started) = mpsc::channel();
    let (go_on, may_go_on) = mpsc::channel::<()>();
    let second = |target: &Path| {
        copy_out(&Impatient(&desk), &map(desk.remote.join("."), target), &desk.state)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| serve(stdin, stdout).unwrap());
        scope.spawn(move || {
            let hold = &mut |_| _ = (started.send(()), may_go_on.recv());
            push(&first, Format::Parts, from_stdout, to_stdin, hold).unwrap()
        });
        has_started.recv().unwrap();
        let waits = ["area", "area/busy", "area/busy/below", "area/busy-not"].map(|target| {
            second(&desk.root.join(target)).is_err_and(|it| it.message().contains("stopped"))
        });
        drop(go_on);
        assert_eq!(waits, [true, true, true, false]);
    });
    second(&busy).unwrap();
    assert_eq!(files(&busy), "f=0 g=1");
}
