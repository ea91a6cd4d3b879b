//! What Cloudflare's containers do, played by the double behind the template.

use end_to_end::{Kind, Worker};
use serde_json::json;

use crate::rig::{ACQUIRE, DESTROY, RESUME, Rig, assert_lost, assert_says, id_of};

#[test]
fn no_capacity_and_a_slow_start_are_waited_out_and_logged() {
    let changes = json!({ "bridgeRequestTimeoutMs": 1000 });
    let Some(mut rig) = Rig::start(Kind::Workerd, &[], changes) else { return };
    rig.bridge.play("/no-capacity?times=2");
    let lease = rig.worker.acquire();
    rig.await_log("instance");
    assert_eq!(rig.run(&lease, "echo up")["stdout"], "up\n");

    rig.bridge.play("/slow-start?ms=100000");
    let id = rig.worker.send(ACQUIRE, json!({ "runId": "slow" }));
    rig.await_log("waiting to retry");
    end_to_end::eventually("it starts", || rig.bridge.play("/counts")["starts"] == 2);
    rig.bridge.play("/slow-start?ms=0");
    let lease = rig.worker.reply(id)["result"].take();
    assert_eq!(rig.run(&lease, "echo up")["stdout"], "up\n");
    assert_eq!(rig.bridge.play("/counts"), json!({ "running": 2, "starts": 2 }));
}

#[test]
fn a_dead_or_replaced_container_is_lost_and_its_command_does_not_run_again() {
    let Some(mut rig) = Rig::with_defaults(Kind::Workerd) else { return };
    for fault in ["kill", "replace"] {
        let busy = rig.worker.acquire();
        let idle = rig.worker.acquire();
        let id = rig.begin(&busy, "echo once; sleep 600");
        rig.bridge.play(&format!("/{fault}"));
        let result = rig.finish(id);
        assert_lost(&result);
        assert_eq!(result["stdout"], "once\n");
        let resumed = rig.worker.call(RESUME, Worker::naming(&idle));
        assert_eq!(resumed, json!({ "providerLeaseId": null, "metadata": { "expired": true } }));
        assert_eq!([rig.await_end(&busy), rig.await_end(&idle)], ["lost", "lost"]);
    }
    assert_eq!(rig.bridge.play("/counts"), json!({ "running": 0, "starts": 4 }));
}

#[test]
fn a_failed_destroy_gives_no_receipt_until_one_succeeds() {
    let Some(mut rig) = Rig::with_defaults(Kind::Workerd) else { return };
    let lease = rig.worker.acquire();
    rig.bridge.play("/fail-destroy?times=1000000");
    let environment =
        rig.bridge.environment(json!({})).limited_to(std::time::Duration::from_secs(8));
    let stored =
        host_harness::Lease { id: id_of(&lease).into(), metadata: lease["metadata"].to_string() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let error = runtime.block_on(environment.destroy(&stored)).unwrap_err();
    assert_says(&error.message, &["is not confirmed"]);
    assert_eq!(rig.bridge.play("/counts")["running"], 1);
    assert_eq!(rig.bridge.leases(), [id_of(&lease)]);

    rig.bridge.play("/fail-destroy?times=1");
    assert_eq!(rig.worker.call(DESTROY, Worker::naming(&lease))["state"], "destroyed");
    assert_eq!(rig.bridge.play("/counts")["running"], 0);
}
