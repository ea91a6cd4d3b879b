//! One sandbox for each acquire, and receipts that mean what they say.

use end_to_end::proxy::Fault;
use end_to_end::{Kind, Worker, is_alive};
use serde_json::json;

use crate::rig::{ACQUIRE, DESTROY, RELEASE, RESUME, Rig, assert_lost, assert_says, id_of};

on_both_bridges!(
    lost_replies_make_one_sandbox_and_the_limit_refuses_another,
    a_reusable_lease_is_stopped_on_request_and_safe_from_its_predecessor,
);

fn lost_replies() -> [Fault; 3] {
    [Fault::CutReply(0), Fault::CutReply(40), Fault::CutReply(160)]
}

fn lost_replies_make_one_sandbox_and_the_limit_refuses_another(kind: Kind) {
    let Some(mut rig) = Rig::start(kind, &[("MAX_LEASES", "2")], json!({})) else { return };
    rig.proxy.strike("put ", lost_replies());
    let first = rig.worker.acquire();
    assert_eq!((rig.proxy.faults(), rig.bridge.leases()), (3, vec![id_of(&first).into()]));

    let second = rig.worker.acquire();
    assert_says(&rig.failure(ACQUIRE, json!({ "runId": "third" })), &["2", "MAX_LEASES"]);
    rig.proxy.strike("delete ", lost_replies());
    for method in [RELEASE, DESTROY, RELEASE] {
        let receipt = rig.worker.call(method, Worker::naming(&first));
        assert_eq!(receipt, json!({ "providerLeaseId": id_of(&first), "state": "destroyed" }));
    }
    assert_lost(&rig.run(&first, "true"));
    assert_eq!(rig.bridge.leases(), [id_of(&second)]);
    rig.worker.acquire();
    if kind == Kind::Workerd {
        assert_eq!(rig.bridge.play("/counts"), json!({ "running": 2, "starts": 3 }));
    }
}

fn a_reusable_lease_is_stopped_on_request_and_safe_from_its_predecessor(kind: Kind) {
    let reuse = json!({ "reuseLease": true, "keepAlive": true });
    let Some(mut rig) = Rig::start(kind, &[], reuse) else { return };
    let old = rig.worker.acquire();
    let marker = format!("sleep 600.{}{}", std::process::id(), kind as u8);
    let id = rig.begin(&old, &format!("rm -rf ./* ./.[!.]*; setsid {marker} & echo up; {marker}"));
    assert!(is_alive(&marker));

    let mut cancelling = Worker::naming(&old);
    cancelling["cancelActiveWork"] = true.into();
    rig.proxy.strike("/keep", lost_replies());
    assert_eq!(rig.worker.call(RELEASE, cancelling.clone())["state"], "stopped");
    assert!(!is_alive(&marker));
    assert_eq!(rig.finish(id)["signal"], "SIGTERM");

    assert_eq!(rig.worker.call(DESTROY, Worker::naming(&old))["state"], "destroyed");
    let new = rig.worker.acquire();
    assert_eq!(id_of(&new), id_of(&old));
    let id = rig.begin(&new, "echo up; until [ -e go ]; do sleep 0.02; done; ls");
    for method in [RELEASE, DESTROY] {
        assert_eq!(rig.worker.call(method, cancelling.clone())["state"], "destroyed");
    }
    assert_eq!(rig.worker.call(RESUME, Worker::naming(&old))["providerLeaseId"], json!(null));
    assert_lost(&rig.run(&old, "touch stray"));
    rig.run(&new, "touch go");
    assert_eq!(rig.finish(id)["stdout"], "up\ngo\n");
}
