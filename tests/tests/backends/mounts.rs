//! Mounts, and what a bridge that serves others allows of them.

use std::os::unix::fs::symlink;

use end_to_end::Finished;
use serde_json::{Value, json};

use crate::rig::{Backend, Rig, on_each};

fn mounts(list: &[(&str, &str, bool)]) -> Value {
    let mount = |(host, inside, writable): &_| json!({ "host": host, "inside": inside, "writable": writable });
    json!({ "mounts": list.iter().map(mount).collect::<Vec<_>>() })
}

#[test]
fn a_mount_is_read_only_unless_writable_and_outlasts_its_sandbox() {
    on_each(|mut rig| {
        let read = rig.folder("to: read, only");
        let write = rig.folder("write");
        rig.start(&["--allow-mount", &read, "--allow-mount", &format!("{write}:rw")]);
        let file = format!("{read}/name");
        let spec =
            mounts(&[(&read, "/r/", false), (&write, "/workspace/w", true), (&file, "/f", false)]);
        let lease = rig.lease("a", spec);
        assert_eq!(lease.sh("cat /r/name /f"), "to: read, only".repeat(2));
        lease.sh(
            "! touch /r/new && ! mount -o remount,rw /r && ! touch /f && echo x > /workspace/w/new",
        );
        rig.destroy("a");
        assert_eq!(std::fs::read_to_string(format!("{write}/new")).unwrap(), "x\n");
        assert!(
            std::fs::exists(format!("{write}/name")).unwrap() && std::fs::exists(file).unwrap()
        );
    });
}

#[test]
fn a_token_opens_only_what_the_operator_listed() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let [read, below, write, swappable, secret] =
        ["read", "read/below", "write", "write/below", "read-secret"].map(|it| rig.folder(it));
    symlink(&secret, format!("{read}/link")).unwrap();
    rig.start(&["--allow-mount", &read, "--allow-mount", &format!("{write}:rw")]);
    for (list, reason) in [
        (&[(&*secret, "/x", false)][..], "does not allow a mount"),
        (&[(&format!("{secret}/missing"), "/x", false)], "does not allow a mount"),
        (&[(&format!("{read}/link"), "/x", false)], "does not allow a mount"),
        (&[(&format!("{read}/../read-secret"), "/x", false)], "no `..`"),
        (&[("read", "/x", false)], "absolute"),
        (&[(&read, "/x", true)], "does not allow a writable mount"),
        (&[(&swappable, "/x", false)], "could swap it for a link"),
        (&[(&write, "/x", true), (&read, "/x-y", false), (&read, "/x/y", false)], "inside another"),
        (&[(&write, "/x", true), (&read, "/x/", false)], "two different mounts"),
        (&[(&write, "/usr/lib", true)], "mounts nothing at"),
        (&[(&write, "//.evermore/.", true)], "nothing can be mounted"),
        (&[(&write, "/", true)], "nothing can be mounted"),
    ] {
        let said = rig.refusal(mounts(list));
        assert!(said.contains(reason), "{list:?}: {said}");
    }
    assert_eq!(rig.lease("a", mounts(&[(&below, "/x", false)])).sh("cat /x/name"), "read/below");
    rig.start(&[]);
    assert!(rig.refusal(mounts(&[(&read, "/x", false)])).contains("--allow-mount"));
}

#[test]
fn a_list_by_which_a_sandbox_could_move_what_is_trusted_stops_the_bridge() {
    let Some(rig) = Rig::new(Backend::Bubblewrap) else { return };
    rig.folder("data/below");
    for (flags, reason) in [
        (&["--allow-mount", "data:rw", "--allow-mount", "data/below"][..], "could replace"),
        (&["--allow-mount", ".:rw"], "could replace"),
        (&["--allow-mount", "missing"], "No such file"),
    ] {
        let ran = Finished::from(rig.bridge_command(flags).output().unwrap());
        assert!(ran.code == Some(1) && ran.stderr.contains(reason), "{ran:?}");
    }
}

#[test]
fn no_mount_shows_the_state_folder() {
    on_each(|mut rig| {
        let all = rig.folder(".");
        rig.start(&["--allow-mount", &all]);
        let lease = rig.lease("a", mounts(&[(&all, "/all", false)]));
        assert_eq!(lease.sh("cat /all/name; ls -A /all/state"), ".");
        let sandboxes = format!("{all}/state/sandboxes");
        assert!(rig.refusal(mounts(&[(&sandboxes, "/x", false)])).contains("own state"));
    });
}
