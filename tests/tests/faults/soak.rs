//! Long runs, outside CI. `docs/guarantees.md` says how to run them.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use end_to_end::{Kind, Worker, eventually};
use serde_json::{Value, json};

use crate::rig::{DESTROY, EXECUTE, Rig};
use crate::usage::{Usage, disk_bytes};

const LEASES: usize = 50;
const AT_ONCE: usize = 200;
const COMMANDS: usize = 20_000;
const COMMANDS_ON_ONE_LEASE: usize = 200_000;
const CUT_PERCENT: u8 = 10;

/// Runs the commands with these numbers. Each must give its own output and status, also live.
fn run_all(
    worker: &mut Worker,
    numbers: Range<usize>,
    at_once: usize,
    params: impl Fn(usize) -> Value,
) {
    let mut numbers = numbers;
    let mut running = HashMap::new();
    loop {
        for number in numbers.by_ref().take(at_once - running.len()) {
            running.insert(worker.send(EXECUTE, params(number)), (number, String::new()));
        }
        if running.is_empty() {
            return;
        }
        let message = worker.take(|_| true);
        if let Some(call) = message["paperclipInvocationId"].as_str() {
            let id = call.trim_start_matches("invocation-").parse().unwrap();
            running.get_mut(&id).unwrap().1 += message["params"]["chunk"].as_str().unwrap();
        } else if let Some(id) = message["id"].as_u64() {
            let (number, live) = running.remove(&id).unwrap();
            let result = &message["result"];
            let expected = format!("{number:0300}\n");
            assert!(result["stdout"] == expected && live == expected, "{number}: {message}");
            assert_eq!(result["exitCode"], number % 100, "{message}");
        }
    }
}

fn script(number: usize) -> String {
    format!("printf '%0300d\\n' {number}; exit {}", number % 100)
}

fn usage(rig: &Rig, when: &str) -> [Usage; 2] {
    let [worker, bridge] = [rig.worker.process.id(), rig.bridge.process_id()].map(Usage::of_tree);
    eprintln!("{when}:\n  worker {worker:?}\n  bridge {bridge:?}");
    [worker, bridge]
}

fn round(rig: &mut Rig, commands: usize) {
    let leases: Vec<_> = (0..LEASES).map(|_| rig.worker.acquire()).collect();
    run_all(&mut rig.worker, 0..commands, AT_ONCE, |number| {
        Worker::script(
            &leases[number % LEASES],
            &format!("echo {number} >> runs; {}", script(number)),
        )
    });
    for (index, lease) in leases.iter().enumerate() {
        let expected: String =
            (index..commands).step_by(LEASES).map(|it| format!("{it}\n")).collect();
        assert_eq!(rig.run(lease, "sort -n runs")["stdout"], expected, "lost or doubled");
        assert_eq!(rig.worker.call(DESTROY, Worker::naming(lease))["state"], "destroyed");
    }
    rig.worker.seen.clear();
    assert_eq!(rig.bridge.leases(), [""; 0]);
}

/// Closes the worker's idle connections, which it is right to keep, and waits for the rest to go.
fn settle(rig: &Rig, [worker, bridge]: [Usage; 2]) {
    rig.proxy.refuse(true);
    eventually("no process or descriptor is left", || {
        let now = [rig.worker.process.id(), rig.bridge.process_id()].map(Usage::of_tree);
        now[1].processes <= bridge.processes
            && now[0].descriptors <= worker.descriptors
            && now[1].descriptors <= bridge.descriptors
    });
    rig.proxy.refuse(false);
}

fn many_leases(kind: Kind) {
    let Some(mut rig) = Rig::with_defaults(kind) else { return };
    let first = rig.worker.acquire();
    rig.worker.call(DESTROY, Worker::naming(&first));
    let mut fresh = usage(&rig, "fresh");
    if kind == Kind::Workerd {
        // The runtime keeps each Durable Object's database open for as long as it likes.
        fresh[1].descriptors = usize::MAX;
    }
    rig.proxy.cut_at_random(1, CUT_PERCENT, 900);
    round(&mut rig, COMMANDS / 10);
    settle(&rig, fresh);
    let warm = usage(&rig, "warmed up");
    let cuts = rig.proxy.faults();
    let start = Instant::now();

    round(&mut rig, COMMANDS);
    eprintln!("{COMMANDS} commands, {} cuts, {:.0?}", rig.proxy.faults() - cuts, start.elapsed());
    settle(&rig, fresh);
    let after = usage(&rig, "after");
    assert_near_flat(warm[0], after[0]);
    if kind == Kind::Workerd {
        assert_eq!(rig.bridge.play("/counts"), json!({ "running": 0, "starts": 2 * LEASES + 1 }));
    } else {
        assert_near_flat(warm[1], after[1]);
        assert_eq!(rig.bridge.folder().join("sandboxes").read_dir().unwrap().count(), 0);
    }
}

#[track_caller]
fn assert_near_flat(before: Usage, after: Usage) {
    assert!(after.memory_kib <= before.memory_kib + (16 << 10), "{before:?} grew to {after:?}");
}

#[test]
#[ignore = "a soak"]
fn many_leases_under_cuts_on_the_local_bridge() {
    many_leases(Kind::Isolated);
}

#[test]
#[ignore = "a soak"]
fn many_leases_under_cuts_on_workerd() {
    many_leases(Kind::Workerd);
}

#[test]
#[ignore = "a soak"]
fn a_long_run_on_one_lease_stays_flat() {
    let Some(mut rig) = Rig::with_defaults(Kind::Isolated) else { return };
    let lease = rig.worker.acquire();
    let start = Instant::now();
    let tenth = COMMANDS_ON_ONE_LEASE / 10;
    let [(before, disk_before), (after, disk_after)] =
        [0..tenth, tenth..10 * tenth].map(|numbers| {
            let when = format!("after {} commands", numbers.end);
            run_all(&mut rig.worker, numbers, 8, |number| Worker::script(&lease, &script(number)));
            let usage = usage(&rig, &when);
            let disk = disk_bytes(rig.bridge.folder());
            eprintln!("  {disk} bytes on disk, {:.0?}", start.elapsed());
            (usage, disk)
        });
    before.into_iter().zip(after).for_each(|(before, after)| assert_near_flat(before, after));
    assert!(disk_after <= disk_before + 4096);
}
