//! Leases that the 0.1 plugin acquired, as the host hands them to the worker after an upgrade.

use end_to_end::{Bridge, Kind, Worker};
use serde_json::{Value, json};

use crate::acquire_as_0_1;

async fn carries_on(kind: Kind, brand: &str) {
    let Some(bridge) = Bridge::start(kind, &[("BRIDGE_BRAND", brand)]) else { return };
    let worker =
        &mut Worker::start(bridge.config(json!({ "reuseLease": true, "keepAlive": true })));
    let lease = &acquire_as_0_1(&bridge, brand, true).await;
    let run = |worker: &mut Worker, lease: &Value, script: &str| {
        worker.call("environmentExecute", Worker::script(lease, script))
    };
    let receipt = |state| match kind {
        Kind::V1 => Value::Null,
        _ => json!({ "providerLeaseId": lease["providerLeaseId"], "state": state }),
    };

    let realized =
        worker.call("environmentRealizeWorkspace", json!({ "lease": lease, "workspace": {} }));
    assert_eq!(realized["cwd"], lease["metadata"]["remoteCwd"]);
    let script = r"find . -mindepth 1 -delete; printf 'a\000b' | tee note";
    assert_eq!(run(worker, lease, script)["stdout"], "a\0b");
    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(lease)), receipt("stopped"));
    let resumed = &worker.call("environmentResumeLease", Worker::naming(lease));
    assert_eq!(resumed["providerLeaseId"], lease["providerLeaseId"]);
    assert_eq!(run(worker, resumed, "cat note")["stdout"], "a\0b");

    let mut cancel = Worker::naming(resumed);
    cancel["cancelActiveWork"] = true.into();
    if kind == Kind::V1 {
        assert_eq!(worker.error("environmentReleaseLease", cancel)["data"]["code"], "unconfirmed");
        assert_eq!(bridge.play("/counts")["running"], 0);
    } else {
        assert_eq!(worker.call("environmentReleaseLease", cancel), receipt("stopped"));
    }
    for _ in 0..2 {
        let ended = worker.call("environmentDestroyLease", Worker::naming(lease));
        assert_eq!(ended, receipt("destroyed"));
    }
    let late = run(worker, lease, "echo ran");
    assert!(late["stdout"] == "" && late["stderr"].as_str().unwrap().contains("lease lost"));
    let lost = worker.call("environmentResumeLease", Worker::naming(lease));
    assert_eq!(lost["providerLeaseId"], Value::Null);

    worker.config = bridge.config(json!({}));
    let once = &acquire_as_0_1(&bridge, brand, false).await;
    let released = worker.call("environmentReleaseLease", Worker::naming(once));
    assert_eq!(released["state"], receipt("destroyed")["state"]);
    match kind {
        Kind::V1 => assert_eq!(bridge.play("/counts")["running"], 0),
        _ => assert_eq!(bridge.leases(), [""; 0]),
    }
}

#[tokio::test]
async fn a_0_1_lease_carries_on_with_a_0_1_bridge_of_either_brand() {
    carries_on(Kind::V1, "evermore").await;
    carries_on(Kind::V1, "paperclip").await;
}

#[tokio::test]
async fn a_0_1_lease_carries_on_with_the_local_bridge() {
    carries_on(Kind::Isolated, "evermore").await;
}

#[tokio::test]
async fn a_0_1_lease_carries_on_with_the_template() {
    carries_on(Kind::Workerd, "evermore").await;
}
