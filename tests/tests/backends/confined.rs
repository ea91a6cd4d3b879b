//! What confines a sandbox with nothing configured, on the kinds of machine that people have.

use end_to_end::{DEBIAN_IMAGE, binary};

use crate::machine::on_a_machine;
use crate::rig::{Backend, Rig};

#[test]
fn an_ordinary_users_bridge_conforms_under_bubblewrap() {
    let Some(report) = on_a_machine("user hh conformance") else { return };
    assert!(report.contains("confined by bubblewrap"), "{report}");
    assert!(report.ends_with(" 0 failed, 0 skipped\n"), "{report}");
}

#[test]
fn an_ordinary_users_bridge_conforms_in_a_default_docker_container_with_no_bubblewrap() {
    let Some(rig) = Rig::new(Backend::Docker) else { return };
    let program = format!("--volume={}:/usr/local/bin/host-harness:ro", binary().display());
    let as_a_user = ["run", "--rm", "--network=none", "--user=1234", "--env=HOME=/tmp", &program];
    let report =
        rig.docker(&[&as_a_user[..], &[DEBIAN_IMAGE, "host-harness", "conformance"]].concat());
    assert!(report.contains("confined by Landlock") && report.contains(" 0 failed, "), "{report}");
    let mut skipped = report.lines().filter(|line| line.starts_with("skip"));
    assert!(!skipped.any(|line| line.contains("this machine")), "{report}");
}

#[test]
fn a_machine_with_neither_bubblewrap_nor_landlock_refuses_with_the_fix() {
    // The filter answers `landlock_create_ruleset` as a kernel without it does.
    let script = r#"
        mount --bind /dev/null "$(command -v bwrap)"; echo 'ID=fedora' > /run/release
        mount --bind /run/release /etc/os-release
        older() { perl -e '$steps = pack "(SCCL)*", 32,0,0,0, 21,0,1,444, 6,0,0,0x50026, 6,0,0,0x7fff0000;
            require "syscall.ph"; syscall(&SYS_seccomp, 1, 0, $_ = pack "S x![P] P", 4, $steps) and die; exec @ARGV' "$@"; }
        older hh run -- echo ran 2>&1 || echo "status $?"
        older hh --isolation none run -- echo asked
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert!(
        seen.contains("can't be confined") && seen.contains("dnf install bubblewrap"),
        "{seen}"
    );
    assert!(seen.ends_with("status 125\nasked\n"), "{seen}");
}

#[test]
fn what_is_hidden_stays_hidden_when_the_machine_replaces_it() {
    let script = r#"
        lease=$(hh lease acquire); hh run --lease $lease -- true
        for name in passwd shadow; do
            cp -p /etc/$name /etc/new; echo 'added:x:7:7::/:' >> /etc/new; mv /etc/new /etc/$name
        done
        hh run --lease $lease -- sh -c 'whoami; ! grep -s added /etc/passwd /etc/shadow'
        hh lease destroy $lease > /dev/null
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "sandbox\n");
}

#[test]
fn an_ordinary_users_sandbox_has_a_cap_on_processes() {
    let script = "user hh run -- bash -c 'ulimit -Hu'";
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "4096\n");
}
