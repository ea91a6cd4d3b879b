//! The usage book and the daily cap.

use end_to_end::raw::{each, now, number, pick, terms, unique, wait_until};
use end_to_end::{Kind, eventually};
use serde_json::{Value, json};

use crate::bridges;

on_both_bridges![kind: nothing_is_counted_twice_and_a_spent_day_starts_no_sandbox];

/// A second costs a billionth of a dollar for each of its milliseconds, whatever the sandbox does.
const FLAT_PRICES: &str = r#"{"dated": "2020-02-20", "cpuSecond": 0, "memoryGibSecond": 0,
    "diskGbSecond": 0, "objectHour": 0.0036}"#;

fn nothing_is_counted_twice_and_a_spent_day_starts_no_sandbox(kind: Kind) {
    let Some((mut process, bridge)) = bridges::start(kind, &[("PRICES", FLAT_PRICES)]) else {
        return;
    };
    let asked = terms(json!({ "owner": { "agentId": "=agent", "issueId": "issue" } }));
    let began = now();
    let [lease, _] = [(); 2].map(|()| bridge.put(&json!("a"), &asked).ok());
    let surely_running = now();
    wait_until(surely_running + 300);
    assert!(number(&bridge.used_by("=agent")["runningMs"]) >= 300);
    process.restart();
    assert_eq!(bridge.used_by("=agent")["boots"], 1);
    let least = now() - surely_running;
    bridge.sleep(&lease).ok();
    let first_boot = number(&bridge.used_by("=agent")["runningMs"]);
    assert!((least..=now() - began).contains(&first_boot), "{first_boot}");

    process.restart();
    let woken = now();
    bridge.sh(&lease, "true");
    let [ended, _] = [(); 2].map(|()| bridge.destroy(&lease, "").ok());
    let total = &ended["spending"]["total"];
    assert!(number(&total["runningMs"]) <= first_boot + now() - woken, "{total}");
    assert_eq!(total["boots"], 2);
    assert!(number(&total["nanoUsd"]).abs_diff(number(&total["runningMs"])) <= 4, "{total}");
    eventually("the book has all of it", || bridge.used_by("=agent") == *total);
    process.restart();
    for (by, name) in [("issue", json!("issue")), ("environment", Value::Null)] {
        let report = bridge.get(&format!("/usage?by={by}")).ok();
        assert_eq!(pick(&report, "total pricesDated"), json!([total, "2020-02-20"]));
        assert_eq!(each(&report["rows"], "name"), json!([name]));
    }
    bridge.get("/usage?by=colour").refused(400, "invalid_request");

    let running = bridge.acquire(json!({}));
    process.restart_with("MAX_DAILY_COST_USD", "0.0000001");
    let refusal = bridge.put(&json!(unique()), &terms(json!({})));
    assert!(refusal.refused(402, "over_budget").contains("daily cap"));
    assert_eq!((&*bridge.sh(&running, "echo on"), bridge.live_leases()), ("on\n", 1));
}
