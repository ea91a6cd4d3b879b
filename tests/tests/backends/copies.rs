//! Forks and snapshots: whole, apart from their source, and gone when nothing names them.

use end_to_end::{BUSYBOX_IMAGE, eventually};
use serde_json::json;

use crate::client::unique;
use crate::machine::on_a_machine;
use crate::rig::{Backend, Rig, generation, on_each};
use crate::saving::{AWKWARD_FILES, DESCRIBE};

#[test]
fn a_fork_and_a_lease_from_a_snapshot_have_every_file_and_outlast_their_sources() {
    on_each(|mut rig| {
        rig.become_ordinary();
        rig.start(&[]);
        let source = rig.lease("a", json!({ "env": { "TOKEN": "hush-hush" } }));
        source.sh(AWKWARD_FILES);
        let before = source.sh(DESCRIBE);
        let fork = rig.fork("a", "fork");
        rig.sleep("a");
        rig.snapshot("a", "base").ok();
        if rig.backend == Backend::Docker {
            let image = &rig.listed("images", "a", "{{.ID}}")[0];
            let known = rig.docker(&["inspect", image, &rig.listed("ps", "a", "{{.ID}}")[0]]);
            assert!(!known.contains("hush-hush") && !known.contains("RUNNER_KEY"), "{known}");
        }
        assert_eq!(source.sh(DESCRIBE), before);
        source.sh("echo changed > /workspace/tree/one");
        rig.destroy("a");
        let first = rig.lease("first", json!({ "snapshot": "base" }));
        first.sh("echo changed > /workspace/tree/two");
        let second = rig.lease("second", json!({ "snapshot": "base" }));
        rig.delete_snapshot("base");
        rig.destroy("first");
        rig.sleep("second");
        assert_eq!([fork.sh(DESCRIBE), second.sh(DESCRIBE)], [&*before; 2]);
        if rig.backend == Backend::Bubblewrap {
            assert_eq!(
                fork.sh("test $(stat -c %b /workspace/tree/sparse) -lt 999; echo $?"),
                "0\n"
            );
        }
        ["fork", "second"].into_iter().for_each(|id| rig.destroy(id));
        eventually("nothing is left", || rig.is_bare(&["a"]));
    });
}

#[test]
fn a_copy_of_a_folder_keeps_extended_attributes_and_access_control_lists() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    rig.become_ordinary();
    rig.start(&[]);
    let python = |code: &str| format!("cd; python3 -c 'import os, struct\n{code}'");
    let source = rig.lease("a", json!({}));
    source.sh(&python(
        r#"os.mkdir("folder"); open("folder/plain", "w"); open("file", "w")
entries = [(1, 0, -1), (2, 4, os.getuid()), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *it) for it in entries)
os.setxattr("folder", "system.posix_acl_default", acl)
os.setxattr("folder", "user.empty", b"")
os.setxattr("file", "user.bytes", bytes(range(256)))
os.setxattr("file", "system.posix_acl_access", acl)"#,
    ));
    rig.snapshot("a", "base").ok();
    let copies = [rig.fork("a", "b"), rig.lease("c", json!({ "snapshot": "base" }))];
    let describe = python(
        r#"for path in "folder", "folder/plain", "file":
    print(os.stat(path).st_mode); os.chmod(path, 0o740)
    print([(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))])"#,
    );
    let expected = source.sh(&describe);
    copies.iter().for_each(|copy| assert_eq!(copy.sh(&describe), expected));
}

#[test]
fn a_deep_tree_is_forked_while_its_sandbox_swaps_folders_for_links() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let outside = rig.folder("outside");
    rig.flags = ["--isolation", "none"].map(String::from).into();
    rig.start(&[]);
    let source = rig.lease("a", json!({}));
    let deep = |script: &str| {
        format!("cd ~; perl -e 'for (1..3000) {{ mkdir q(down); chdir q(down) or die }} {script}'")
    };
    source.sh(&deep(
        "open F, q(>), q(end); print F q(bottom); link q(end), qq($ENV{HOME}/top) or die",
    ));
    source.sh(&format!(
        "cd ~; mkdir swap; for n in $(seq 50); do mkdir swap/$n; done; cd swap
        perl -e 'for (;;) {{ for (1..50) {{ rmdir $_ and symlink q({outside}), $_ or unlink $_ and mkdir $_ }} }}' &"
    ));
    for id in ["b", "c", "d"] {
        let fork = rig.fork("a", id);
        assert_eq!(fork.sh(&deep("open F, q(end); print <F>, (stat F)[3]")), "bottom2");
        assert_eq!(fork.sh("find ~/swap -name name"), "");
        rig.destroy(id);
    }
    rig.destroy("a");
    assert!(rig.is_bare(&[]));
}

#[test]
fn the_volumes_of_an_image_are_copied_too() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    let image = format!("evermore-test/volume-{}", unique());
    let seed = "mkdir -p /srv/data; touch /srv/data/deleted";
    let maker =
        rig.docker(&["run", "--detach", "--network", "none", BUSYBOX_IMAGE, "sh", "-c", seed]);
    rig.docker(&["wait", maker.trim()]);
    rig.docker(&["commit", "--change", "VOLUME /srv/data", maker.trim(), &image]);
    rig.docker(&["rm", maker.trim()]);
    rig.start(&["--allow-image", &image]);
    let source = rig.lease("a", json!({ "image": image, "network": "none" }));
    source.sh("cd /srv/data; rm deleted && echo row > table && chown 7:8 table . && chmod 750 .");
    rig.sleep("a");
    rig.snapshot("a", "base").ok();
    let copy = rig.lease("b", json!({ "snapshot": "base", "network": "none" }));
    let seen = copy.sh("cd /srv/data; cat *; stat -c '%n %u:%g %a' . *");
    assert_eq!(seen, "row\n. 7:8 750\ntable 7:8 644\n");
    ["a", "b"].into_iter().for_each(|id| rig.destroy(id));
    rig.delete_snapshot("base");
    eventually("nothing is left", || rig.is_bare(&["a"]));
    rig.docker(&["rmi", &image]);
}

#[test]
fn a_bridge_sweeps_what_no_record_names_and_nothing_else() {
    on_each(|mut rig| {
        rig.start(&[]);
        rig.sleeper("kept", json!({})).sh("echo kept > /tmp/note");
        rig.sleeper("stray", json!({}));
        rig.snapshot("stray", "unnamed").ok();
        rig.snapshot("kept", "named").ok();
        ["kept", "stray"].into_iter().for_each(|id| rig.sleep(id));
        rig.kill();
        let state = rig.cli.path("state");
        for record in std::fs::read_dir(state.join("leases")).unwrap().map(|it| it.unwrap().path())
        {
            let text = String::from_utf8_lossy(&std::fs::read(&record).unwrap()).into_owned();
            if text.contains(&generation("stray")) || text.contains(&generation("unnamed")) {
                std::fs::remove_file(record).unwrap();
            }
        }
        // Without its plan, only the engine knows of the container.
        std::fs::remove_file(rig.folder_of("stray").join("plan.json")).unwrap();
        std::fs::create_dir(state.join(format!("copies/{}.draft", generation("named")))).unwrap();
        rig.start(&[]);
        eventually("the strays are gone", || {
            std::fs::read_dir(state.join("copies")).unwrap().count() == 1
                && rig.sandbox_folders().len() == 1
                && (rig.backend == Backend::Bubblewrap
                    || rig.containers() == 1 && rig.listed("images", "stray", "{{.ID}}").is_empty())
        });
        for lease in [rig.at("kept"), rig.lease("new", json!({ "snapshot": "named" }))] {
            assert_eq!(lease.sh("cat /tmp/note"), "kept\n");
        }
        ["kept", "new"].into_iter().for_each(|id| rig.destroy(id));
        rig.delete_snapshot("named");
    });
}

#[test]
fn a_full_disk_fails_a_copy_and_a_wake_and_loses_nothing() {
    let script = r#"
        mkdir /run/small; mount -t tmpfs -o size=512m,uid=65534 tmpfs /run/small
        export XDG_STATE_HOME=/run/small
        full() { if user hh "$@" 2> /run/said; then echo worked; else grep -c -m 1 'space' /run/said || cat /run/said; fi; }
        id=$(user hh lease acquire --when-idle sleep)
        sum=$(user hh run --lease $id -- sh -c 'head -c 40M /dev/urandom | tee large | cksum')
        # Until its step has been stored, the free space is still changing.
        user hh lease sleep $id > /dev/null; user hh lease resume $id > /dev/null
        fallocate -l $(($(df --output=avail /run/small | tail -n 1) - 8192))K /run/small/ballast
        full snapshot create $id base
        full lease fork $id
        find /run/small -path '*/copies/*' | wc -l
        user hh lease sleep $id > /dev/null
        rm -f /run/small/host-harness/reserve
        cat /dev/zero > /run/small/filler 2> /dev/null || true
        full run --lease $id -- true
        grep -q 'the command was not reached' /run/said || cat /run/said
        rm /run/small/filler
        test "$(user hh run --lease $id -- sh -c 'cksum < large')" = "$sum"
    "#;
    if let Some(seen) = on_a_machine(script) {
        assert_eq!(seen, "1\n1\n0\n1\n");
    }
}
