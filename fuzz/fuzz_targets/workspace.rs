//! Nothing that a sandbox answers to `--pull` destroys the user's file, or writes beside the folder
//! or into its `.git`. It writes files as its input says, so it runs only inside `fuzz/run`.
#![no_main]

#[allow(dead_code)]
#[path = "../../bridge/transfer/tests/transfer/forgery.rs"]
mod forgery;

use std::fs;
use std::path::Path;

use bridge_transfer::{Conversation, Error, Sandbox, Selection, Workspace};

struct Forger(Vec<u8>);

impl Sandbox for Forger {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        conversation(&mut &forgery::workspace_stream(&self.0)[..], &mut std::io::sink())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = std::env::var_os("FUZZ_SCRATCH").expect("run this target with fuzz/run");
    let [shape, input @ ..] = input else { return };
    let root = Path::new(&scratch).join("desk");
    let [folder, outside, state] = ["folder", "outside", "state"].map(|name| root.join(name));
    _ = fs::remove_dir_all(&root);
    let guarded = [outside, folder.join(".git")];
    guarded.iter().for_each(|path| fs::create_dir_all(path).unwrap());
    fs::write(folder.join("mine"), "mine").unwrap();
    std::os::unix::fs::symlink("../outside", folder.join("door")).unwrap();

    // A sound answer, with the input laid over it, reaches further than random bytes do.
    let entries = [("door/x", None), ("link", Some(".git")), ("link/x", None), ("mine", None)];
    let mut answer = forgery::listing(&entries);
    for [at, byte] in input.as_chunks().0 {
        let length = answer.len();
        answer[usize::from(*at) % length] = *byte;
    }
    let sandbox = &Forger(if shape % 2 == 0 { answer } else { input.into() });
    let place = &*state.join("record");
    let state = &*state;
    let workspace =
        Workspace { sandbox, root: Path::new("."), state, place, keeps_contents: false };
    _ = workspace.pull(&folder, &Selection::new(&["."]).unwrap());
    assert_eq!(fs::read(folder.join("mine")).unwrap(), b"mine");
    assert!(guarded.iter().all(|path| path.read_dir().unwrap().next().is_none()));
});
