//! What makes a step, what a step takes, and what it leaves out.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use bridge_transfer::history::Look;

use crate::desk::{Desk, picture};

fn paths<const N: usize>(names: [&str; N]) -> Vec<PathBuf> {
    names.map(Into::into).into()
}

#[test]
fn a_step_stores_about_the_size_of_its_change() {
    let mut desk = Desk::new();
    desk.after("mkdir d; for n in $(seq 500); do head -c 4096 /dev/urandom > d/$n; done; head -c 20M /dev/urandom > db");
    for (script, most) in [
        ("echo more >> d/7", 5_000),
        ("printf x | dd of=db bs=1 seek=9999999 conv=notrunc status=none", 200_000),
        ("(echo new; cat db) > db2; mv db2 db", 200_000),
        ("cp db copy", 500),
        ("mv d e", 30_000),
    ] {
        let step = desk.after(script).unwrap();
        assert!(
            !step.begins_chain && step.content_bytes + step.listing_bytes < most,
            "{script}: {step:?}"
        );
    }
    desk.start_again();
    assert!(desk.try_step(Look::Thorough).unwrap().is_none());
}

#[test]
fn what_changes_no_content_makes_no_step() {
    let mut desk = Desk::new();
    desk.after("git init -q; echo one > a; git add a").unwrap();
    for script in [
        "cat a > /dev/null",
        "touch a; echo one > a",
        "echo x > passing; rm passing",
        "touch -d yesterday a; git status > /dev/null",
        "mkdir -p .paperclip-runtime/queue; echo key > .paperclip-runtime/queue/1",
        "mkfifo pipe",
    ] {
        assert!(desk.after(script).is_none(), "{script}");
    }
    assert_eq!(desk.after("git rm -q --cached a").unwrap().paths, paths([".git/index"]));
}

#[test]
fn what_can_be_built_again_is_left_alone_and_named_if_it_has_gone() {
    let mut desk = Desk::new();
    let all = "web/node_modules target .venv/lib cache src/target .git/refs/node_modules mounted";
    desk.after(&format!(
        "for d in {all}; do mkdir -p $d; echo old > $d/f; done; touch Cargo.toml .venv/pyvenv.cfg cache/CACHEDIR.TAG"
    ));
    desk.after(&format!(
        "for d in {all}; do echo new > $d/f; done; rm -r cache; touch src/CACHEDIR.TAG"
    ));
    let restored = desk.go_back(0);
    assert_eq!(restored.written, paths(["src/target/f", ".git/refs/node_modules/f"]));
    assert_eq!(restored.deleted, paths(["src/CACHEDIR.TAG"]));
    assert_eq!(restored.left_alone, paths([".venv", "mounted", "target", "web/node_modules"]));
    assert_eq!(restored.not_restored, paths(["cache"]));
    assert_eq!(fs::read(desk.root.join("web/node_modules/f")).unwrap(), b"new\n");
}

#[test]
fn sources_beside_a_python_environment_are_recorded_and_its_packages_are_not() {
    let mut desk = Desk::new();
    desk.after("mkdir -p app/lib/site-packages; touch app/pyvenv.cfg app/lib/site-packages/x");
    assert!(desk.after("touch app/lib/more").is_none());
    assert!(desk.after("echo work > app/main.py").is_some());
    assert!(desk.after("touch app/lib/site-packages/y").is_none());
    desk.after("mv app moved");
    assert_eq!(desk.after("echo more >> moved/main.py").unwrap().paths, paths(["moved/main.py"]));
}

#[test]
fn a_write_through_another_name_is_recorded() {
    let mut desk = Desk::new();
    desk.after("echo one > a; ln a b; echo one > c; ln c ../outside");
    assert_eq!(desk.after("echo two > a").unwrap().paths, paths(["a", "b"]));
    desk.sh("echo three > ../outside");
    assert_eq!(desk.try_step(Look::Thorough).unwrap().unwrap().paths, paths(["c"]));
}

#[test]
fn a_write_through_a_memory_map_that_stays_open_is_recorded() {
    let mut desk = Desk::new();
    desk.after("echo 0 > db");
    let file = fs::File::options().read(true).write(true).open(desk.root.join("db")).unwrap();
    let both = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the map is new, and only its first byte is written.
    let map =
        unsafe { libc::mmap(std::ptr::null_mut(), 1, both, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    for (byte, look) in b"1234".iter().copied().zip([Look::Thorough, Look::MindingMaps].repeat(2)) {
        // SAFETY: as above.
        unsafe { map.cast::<u8>().write_volatile(byte) };
        // For 20 ms after its last change, a file is read whatever its times say.
        desk.sh("sleep 0.1");
        assert_eq!(desk.try_step(look).unwrap().unwrap().paths, paths(["db"]));
    }
}

#[test]
fn more_changes_than_the_kernel_queues_are_all_recorded() {
    let mut desk = Desk::new();
    desk.after("mkdir quiet; echo one > quiet/a");
    let queued = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    for number in 0..queued.trim().parse::<u32>().unwrap() {
        fs::write(desk.root.join((number % 2).to_string()), "").unwrap();
    }
    assert_eq!(desk.after("echo two > quiet/a").unwrap().paths, paths(["0", "1", "quiet/a"]));
}

#[test]
fn a_workspace_that_is_deleted_or_replaced_is_followed() {
    let mut desk = Desk::new();
    desk.after("echo one > a");
    let first = picture(&desk.root);
    assert_eq!(
        desk.after("cd ..; mv workspace old; mkdir workspace; echo b > workspace/b").unwrap().files,
        2
    );
    assert_eq!(desk.after("echo more >> b").unwrap().paths, paths(["b"]));
    assert_eq!(desk.after("cd ..; rm -r workspace").unwrap().paths, paths(["b"]));
    fs::create_dir(&desk.root).unwrap();
    desk.go_back(0);
    assert_eq!(picture(&desk.root), first);
}

#[test]
fn a_workspace_over_the_cap_is_refused_until_it_fits_and_then_no_change_is_missed() {
    let mut desk = Desk::within(1 << 20, 1_000);
    desk.after("echo one > a");
    desk.sh("echo two > a; truncate -s 1T large");
    let refusal = desk.try_step(Look::Quick).unwrap_err();
    assert_eq!(refusal.message(), "the workspace is over the cap of 1 MiB");
    assert_eq!(desk.after("rm large").unwrap().paths, paths(["a"]));
}

#[test]
fn a_step_that_cannot_be_written_is_part_of_the_next() {
    let mut desk = Desk::new();
    desk.after("echo one > a");
    desk.sh("echo two > a");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    assert!(desk.recorder.step(&full, Look::Quick).is_err());
    assert_eq!(desk.after("echo new > b").unwrap().paths, paths(["a", "b"]));
    desk.after("rm a b");
    desk.go_back(1);
    assert_eq!(fs::read(desk.root.join("a")).unwrap(), b"two\n");
}
