//! What confines a sandbox with nothing configured, on the kinds of machine that people have.

use end_to_end::{DEBIAN_IMAGE, binary, has_landlock};

use crate::machine::on_a_machine;
use crate::rig::{Backend, Rig};

#[test]
fn an_ordinary_users_bridge_conforms_under_bubblewrap() {
    let Some(report) = on_a_machine("user hh conformance") else { return };
    assert!(report.contains("confined by bubblewrap"), "{report}");
    assert!(report.contains(" 0 failed, "), "{report}");
    // That user may make no control group.
    let mut skipped = report.lines().filter(|line| line.starts_with("skip"));
    assert!(skipped.all(|line| line.contains("a cap on its memory")), "{report}");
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

/// This bubblewrap makes the sandbox's files as it is told, and then leaves out all that confines it.
#[test]
fn a_sandbox_that_is_not_confined_fails_each_check_of_that() {
    let script = r#"
        mkdir /run/home/everyones; echo > /run/bin/bwrap; chmod +x /run/bin/bwrap
        cat > /run/bin/bwrap <<'END'
#!/bin/bash
kept=()
while [ "$1" != -- ]; do
    case $1 in
        /bin/sh) exit ;;
        --unshare-*|--as-pid-1|--share-net) ;;
        --seccomp|--size|--uid|--gid|--cap-drop|--hostname) shift ;;
        --info-fd) eval "exec $2>&-"; shift ;;
        */root) folder=${1%/root}; kept+=("$1") ;;
        *) kept+=("$1") ;;
    esac
    shift
done
for group in "$folder"/cgroup-*/.. "$folder"/cgroup-*; do
    for name in pids.max memory.max; do echo max > "$group/$name"; done
    for name in memory.{memsw.,}limit_in_bytes; do echo -1 > "$group/$name"; done
done 2> /dev/null
echo 0 > /proc/self/oom_score_adj
exec /usr/bin/bwrap "${kept[@]}" --bind /run/home /run/home --bind /run/home/everyones /home/sandbox "$@"
END
        for words in 'this machine' 'a sandbox has a cap' 'kernel kills'; do
            hh conformance --only "$words" > "/run/report $words" &
        done
        wait; cat /run/report*
    "#;
    let Some(report) = on_a_machine(script) else { return };
    for cause in [
        "it read /run/home/",
        "it read the other's /home/sandbox/private",
        "it may signal process",
        "/environ",
        "it connected to a named and an abstract socket",
        r#"expected "refused", got "Bad address""#,
        "it reached port",
        "it reached the other's port",
        "it had 12288 at once",
        "it may use all of the machine's",
        "it holds ",
        r#"expected "1000\n""#,
    ] {
        assert!(report.contains(cause), "{cause}: {report}");
    }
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
fn a_proxy_that_a_sandbox_loses_by_the_fall_back_to_landlock_is_named() {
    if !has_landlock() {
        return;
    }
    let script = r#"
        export HTTPS_PROXY=http://127.0.0.1:3128
        hh run -- echo through the gateway 2>&1
        mount --bind /dev/null "$(command -v bwrap)"
        hh run -- true 2>&1 | grep -o 'use `--reach 3128`'
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "through the gateway\nuse `--reach 3128`\n");
}
