//! Commands, transfers and channels over connections that break.

use std::time::Duration;

use base64::prelude::*;
use end_to_end::proxy::Fault;
use end_to_end::{Kind, Worker};
use serde_json::{Value, json};

use crate::rig::{EXECUTE, Rig, id_of};

on_both_bridges!(
    a_command_runs_once_wherever_its_start_or_its_reply_is_cut,
    long_streams_are_exact_under_every_kind_of_fault,
    a_command_outlasts_a_refusal_and_restarts_of_the_bridge,
    files_and_channels_are_exact_under_cuts,
);

fn noise(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn a_command_runs_once_wherever_its_start_or_its_reply_is_cut(kind: Kind) {
    let Some(mut rig) = Rig::with_defaults(kind) else { return };
    let lease = rig.worker.acquire();
    let mut runs = 0;
    let mut run = |rig: &mut Rig, fault: Fault| {
        rig.proxy.strike("put ", [fault.clone()]);
        let script = "echo >> runs; printf '%s é' $(wc -l < runs); printf no >&2; exit 3";
        let id = rig.worker.send(EXECUTE, Worker::script(&lease, script));
        let result = rig.finish(id);
        runs += 1;
        let expected = [json!(format!("{runs} é")), json!("no"), json!(3)];
        assert_eq!(
            ["stdout", "stderr", "exitCode"].map(|key| result[key].clone()),
            expected,
            "{fault:?}"
        );
        rig.worker.seen.clear();
    };
    for at in 0.. {
        let before = rig.proxy.faults();
        run(&mut rig, Fault::CutReply(at));
        if at > 200 && rig.proxy.faults() == before {
            break;
        }
    }
    assert!(rig.proxy.faults() > 200);
    (0..900).step_by(13).for_each(|at| run(&mut rig, Fault::CutRequest(at)));
}

fn long_streams_are_exact_under_every_kind_of_fault(kind: Kind) {
    let Some(mut rig) = Rig::start(kind, &[], json!({ "bridgeRequestTimeoutMs": 1000 })) else {
        return;
    };
    let lease = rig.worker.acquire();
    rig.proxy.strike("/commands/", [Fault::Silence(0), Fault::Silence(500)]);
    assert_eq!(rig.run(&lease, "printf '%01000d' 0")["stdout"], "0".repeat(1_000));
    assert!(rig.proxy.faults() > 0);

    let mut rng = fastrand::Rng::with_seed(2);
    let mut requests = 0;
    rig.proxy.plan(move |_| {
        requests += 1;
        let at = rng.usize(..1_500_000) >> rng.u8(..8);
        match requests % 16 {
            1 | 6 | 9 | 14 => Fault::CutReply(at),
            2 | 11 => Fault::CutRequest(at),
            3 => Fault::Silence(at),
            4 | 12 => Fault::Repeat(Duration::from_millis(rng.u64(..300))),
            7 => Fault::page(522, &[], "<html>Connection timed out</html>"),
            _ => Fault::None,
        }
    });
    // More than the runner's log holds, in characters that a cut can split.
    let stdin: String = (0..900_000).map(|line| format!("{line} 🦀\n")).collect();
    let mut params = Worker::script(&lease, "echo >> runs; cat; wc -l < runs >&2; exit 7");
    params["stdin"] = stdin.clone().into();
    let id = rig.worker.send(EXECUTE, params);
    let result = rig.finish(id);
    assert_eq!((&result["exitCode"], &result["stderr"]), (&json!(7), &json!("1\n")));
    assert!(result["stdout"] == stdin, "the output is not the input");
    assert!(rig.proxy.faults() >= 5);
}

fn a_command_outlasts_a_refusal_and_restarts_of_the_bridge(kind: Kind) {
    let Some(mut rig) = Rig::with_defaults(kind) else { return };
    let lease = rig.worker.acquire();
    let script = "echo >> runs; n=0; until [ -e go ]; do n=$((n+1)); echo $n; sleep 0.01; done; echo $n >&2; exit 5";
    let id = rig.begin(&lease, script);
    rig.proxy.refuse(true);
    rig.await_log("was refused; waiting to retry");
    rig.proxy.refuse(false);
    for _ in 0..2 {
        assert_eq!(rig.run(&lease, "wc -l < runs")["stdout"], "1\n");
        rig.bridge.restart();
    }
    assert_eq!(rig.run(&lease, "touch go; wc -l < runs")["stdout"], "1\n");
    let result = rig.finish(id);
    let lines: u32 = result["stderr"].as_str().unwrap().trim().parse().unwrap();
    assert_eq!(result["stdout"], (1..=lines).map(|line| format!("{line}\n")).collect::<String>());
    assert_eq!(result["exitCode"], 5);
}

fn files_and_channels_are_exact_under_cuts(kind: Kind) {
    let Some(mut rig) = Rig::with_defaults(kind) else { return };
    let lease = rig.worker.acquire();
    cut_in_turn(&rig, 700_000);
    transfer(&mut rig, &lease);
    let before = rig.proxy.faults();
    assert!(before > 0);
    cut_in_turn(&rig, 30_000);
    echo(&mut rig, &lease);
    assert!(rig.proxy.faults() > before);
}

fn cut_in_turn(rig: &Rig, at: usize) {
    use Fault::{CutReply, CutRequest, None};
    let mut faults = [CutReply(100), CutReply(at), None, CutRequest(at), None].into_iter().cycle();
    rig.proxy.plan(move |_| faults.next().unwrap());
}

fn transfer(rig: &mut Rig, lease: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let content = noise(10 << 20);
    let [sent, back] = ["sent", "back"].map(|name| folder.path().join(name));
    std::fs::write(&sent, &content).unwrap();
    let remote =
        std::path::Path::new(lease["metadata"]["remoteCwd"].as_str().unwrap()).join("file");
    for (method, source, target) in
        [("environmentSyncIn", &sent, &remote), ("environmentSyncOut", &remote, &back)]
    {
        let file = json!({ "sourcePath": source, "targetPath": target, "kind": "file" });
        let operations = json!([{ "operationId": "one", "files": [file] }]);
        rig.worker.call(method, json!({ "lease": lease, "operations": operations }));
    }
    assert!(std::fs::read(back).unwrap() == content, "the file came back changed");
}

fn echo(rig: &mut Rig, lease: &Value) {
    let open =
        json!({ "hostRouteId": "route", "providerLeaseId": id_of(lease), "command": ["cat"] });
    let mut write = rig.worker.call("duplexChannelOpen", open);
    for piece in noise(600_000).chunks(50_000) {
        write["data"] = BASE64_STANDARD.encode(piece).into();
        rig.worker.call("duplexChannelWrite", write.clone());
        let mut echoed = Vec::new();
        while echoed.len() < piece.len() {
            let news = rig
                .worker
                .take(|it| it["method"].as_str().is_some_and(|name| name.starts_with("duplex")));
            let chunk = news["params"]["chunk"].as_str().unwrap_or_else(|| panic!("{news}"));
            echoed.extend(BASE64_STANDARD.decode(chunk).unwrap());
        }
        assert!(echoed == piece, "the channel changed its bytes");
    }
}
