//! What keeps a sandbox with no options from taking a made-up machine.

use end_to_end::has_landlock;

use crate::machine::on_a_machine;

#[test]
fn a_sandbox_of_roots_with_no_control_group_is_stopped_for_its_processes_and_gives_its_work_back() {
    if !has_landlock() {
        return;
    }
    let script = r#"
        mount -t tmpfs tmpfs /sys/fs/cgroup; cd /run/home; mkdir project; cd project
        crowd='`echo work > result`; fork or kill KILL => $$ for 1..5000; sleep 100'
        for isolation in bubblewrap landlock; do
            hh run --isolation $isolation --pull result -- perl -e "$crowd" 2>&1 | grep -o 'more than [0-9]* processes'
            cat result; rm result
        done
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "more than 4096 processes\nwork\n".repeat(2));
}

#[test]
fn a_kill_at_the_usual_cap_on_memory_is_reported_as_that() {
    // The cap is lowered from outside, since it is most of the machine's memory.
    let script = r#"
        lease=$(hh lease acquire)
        for file in ~/.local/state/host-harness/sandboxes/*/cgroup-*/memory.{max,limit_in_bytes}; do
            [ ! -e $file ] || echo 64M > $file
        done
        hh run --lease $lease -- dd if=/dev/zero of=/dev/null count=1 bs=200M 2>&1 || true
        hh lease destroy $lease > /dev/null
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert!(seen.contains("out of memory: a process was killed at the sandbox's limit"), "{seen}");
}

#[test]
fn a_sandbox_that_fills_a_new_state_disk_at_once_gives_its_work_back_and_is_stopped_again() {
    let script = r#"
        mkdir /run/small; mount -t tmpfs -o size=200m tmpfs /run/small
        export HOST_HARNESS_STATE_DIR=/run/small/state; mkdir /run/home/project; cd /run/home/project
        hh lease acquire --name full > /dev/null
        for round in 1 2; do
            hh run --lease full -- sh -c "echo $round > note; cat /dev/zero > /tmp/large; sleep 100" 2>&1 |
                grep -o "filling this machine's disk"
            hh run --lease full --pull note -- sh -c 'rm /tmp/large; sleep 1'; cat note
        done
        hh lease destroy full > /dev/null
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "filling this machine's disk\n1\nfilling this machine's disk\n2\n");
}
