//! How often a single command tries bubblewrap out.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use end_to_end::{Cli, Finished, has_bubblewrap, has_landlock};

#[test]
fn bubblewrap_is_tried_once_and_again_after_it_has_failed() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let path = std::env::var("PATH").unwrap();
    let [calls, broken, wrapper] = ["calls", "broken", "bwrap"].map(|name| cli.path(name));
    let script = format!(
        "#!/bin/sh\necho >> {calls:?}\n[ -e {broken:?} ] && echo forbidden >&2 && exit 1\n\
         PATH='{path}' exec bwrap \"$@\"\n"
    );
    fs::write(&wrapper, script).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let search = format!("{}:{path}", cli.path("").display());
    let run = || {
        fs::write(&calls, "").unwrap();
        let mut command = cli.command(&["run", "--", "true"]);
        let ran = command.env("PATH", &search).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        (ran.status.code().unwrap(), fs::read(&calls).unwrap().len(), said)
    };
    assert_eq!(run(), (0, 2, String::new()));
    assert_eq!(run(), (0, 1, String::new()));

    fs::write(&broken, "").unwrap();
    let (status, _, said) = run();
    assert!(status == 125 && said.contains("forbidden"), "{status}: {said}");
    if has_landlock() {
        let (status, _, said) = run();
        assert!(status == 0 && !said.contains("nothing is isolated"), "{status}: {said}");
        let mut read = cli.command(&["run", "--", "cat", wrapper.to_str().unwrap()]);
        let read = Finished::from(read.env("PATH", &search).output().unwrap());
        assert!(read.code == Some(1) && read.stderr.contains("Permission denied"), "{read:?}");
    }
}
