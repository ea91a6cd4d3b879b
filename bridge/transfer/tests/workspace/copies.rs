//! A person's copies, and transfers that meet.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc;

use bridge_transfer::{
    Conversation, Error, Format, Kind, Mapping, Progress, Sandbox, copy_across, copy_in, copy_out,
    push, serve,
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

#[test]
fn a_copy_in_ignores_what_the_whole_repository_does() {
    let desk = Desk::new(
        "put .gitignore '*.o'; put .git/info/exclude private; put app/.gitignore '*.log'
         for name in main.c main.o private run.log tracked.log; do put app/$name 1; done
         git add --force app/tracked.log",
    );
    let mapping = Mapping { gitignore: true, ..map(desk.local.join("app/."), &desk.remote) };
    copy_in(&desk, &mapping, &desk.state).unwrap();
    assert_eq!(files(&desk.remote), "main.c=1 tracked.log=1");
}

/// Keeps what the host says in each conversation.
struct Overheard<'a>(&'a Desk, RefCell<Vec<Vec<u8>>>);

struct Tee<'a>(&'a mut dyn Write, Vec<u8>);

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.extend(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Sandbox for Overheard<'_> {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        self.0.converse(&mut |reader, writer| {
            let mut tee = Tee(writer, Vec::new());
            let result = conversation(reader, &mut tee);
            self.1.borrow_mut().push(tee.1);
            result
        })
    }

    fn progress(&self, progress: Progress) {
        self.0.progress(progress);
    }
}

#[test]
fn no_try_of_a_copy_out_tells_the_sandbox_of_this_machines_repository() {
    let desk = Desk::new(
        "put .git/info/exclude 'Qx7Rule*'; put Qx7Rule-Zk9Path 1; git add --force .; seq 400000 > z",
    );
    desk.there("put a first; seq 400001 > z");
    // The old version changes while the new one is built from it, which brings a second try.
    desk.meanwhile.set(Some("printf spoilt | dd of=z bs=1 seek=99999 conv=notrunc"));
    let sandbox = Overheard(&desk, RefCell::default());
    let mapping = Mapping { gitignore: true, ..map(desk.remote.join("."), &desk.local) };
    copy_out(&sandbox, &mapping, &desk.state).unwrap();
    let tells = |said: &Vec<u8>| {
        ["Qx7Rule", "Zk9Path"].map(|word| String::from_utf8_lossy(said).contains(word))
    };
    assert_eq!(Vec::from_iter(sandbox.1.borrow().iter().map(tells)), [[false; 2]; 2]);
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
    let (stdin, to_stdin) = io::pipe().unwrap();
    let (from_stdout, stdout) = io::pipe().unwrap();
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
