//! Random requests, faults and evictions, in any order.

use std::collections::HashSet;

use bridge_wire::lease::StopCause;
use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE, acquire, generation};

#[test]
fn no_schedule_revives_a_generation_drops_a_request_or_leaves_anything_behind() {
    for seed in 0..1_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::new(json!({ "MAX_IDLE": "20m", "MAX_SLEEP": "10m" }));
        let mut destroys = Vec::new();
        let mut destroyed = HashSet::new();
        for _ in 0..60 {
            let number = rng.u64(1..6);
            let starts = bench.started.len();
            let named = generation(number);
            let whose = ["", "?holder=0", "?holder=1", "?holder=2"][rng.usize(..4)];
            match rng.u8(..16) {
                0..4 => {
                    let size = ["lite", "basic", "basic", "basic"][rng.usize(..4)];
                    let terms = json!({ "held": rng.bool(), "reusable": rng.u8(..4) > 0, "spec": { "instanceType": size }, "sleeps": rng.bool(), "saving": rng.choice(["never", "unlessIdle", "always"]), "budgetNanoUsd": rng.bool().then_some(5_000_000) });
                    bench.send("PUT", acquire(number, terms));
                }
                4 => destroys
                    .push((bench.send(&format!("DELETE /{named}{whose}"), Value::Null), named)),
                5..8 => {
                    let action = ["resume", "renew", "keep", "directories", "sleep", "withdraw"]
                        [rng.usize(..6)];
                    bench.send(
                        &format!("POST /{named}/{action}{whose}"),
                        json!({ "held": rng.bool(), "stopCommands": rng.bool() }),
                    );
                }
                12 => {
                    let route = ["probe", "leases/acquire", "leases/resume", "leases/release"]
                        [rng.usize(..4)];
                    let body = json!({ "providerLeaseId": "a", "environmentId": "e", "runId": "r", "reuseLease": rng.bool() });
                    bench.send(&format!("POST /v1/{route}"), body);
                }
                8 => bench.evict(),
                13 => bench.saves_fail = rng.u8(..3) == 0,
                9 => bench.kill_sandbox(StopCause::OutOfMemory),
                10 => {
                    bench.idle_ms = [None, Some(0), Some(u64::MAX), Some(u64::MAX)][rng.usize(..4)]
                }
                11 => bench.wait([10, 5_000, 8 * MINUTE][rng.usize(..3)]),
                _ => (0..rng.u8(..8)).for_each(|_| _ = bench.finish_next_task()),
            }
            assert!(
                bench.started[starts..].iter().all(|it| !destroyed.contains(it)),
                "seed {seed}: revived"
            );
            for (ticket, named) in &destroys {
                if bench.replies[ticket]
                    .as_ref()
                    .is_some_and(|(status, body)| *status == 200 && body["deferred"].is_null())
                {
                    assert_ne!(
                        bench.sandbox.as_ref(),
                        Some(named),
                        "seed {seed}: an untrue receipt"
                    );
                    destroyed.insert(named.clone());
                }
            }
        }
        bench.wait(3 * MINUTE);
        assert!(
            bench.replies.values().all(Option::is_some),
            "seed {seed}: a request with no reply"
        );
        bench.idle_ms = Some(u64::MAX);
        bench.wait(26 * HOUR);
        assert_eq!(
            (bench.sandbox, bench.has_slot, bench.stored),
            (None, false, None),
            "seed {seed}"
        );
    }
}
