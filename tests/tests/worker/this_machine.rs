//! The provider "This machine", whose bridges the worker starts itself.

use end_to_end::{Cli, Worker, has_bubblewrap, overlay};
use serde_json::{Value, json};

fn call(worker: &mut Worker, company: &str, method: &str, params: Value) -> Value {
    let scope = json!({ "driverKey": "this-machine", "companyId": company });
    let id = worker.send(method, overlay(params, scope));
    worker.reply(id)
}

#[test]
fn two_companies_share_no_sandbox_file_or_port_and_a_new_worker_finds_their_leases() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let start = || {
        Worker::from_command(
            &mut cli.command(&["worker"]),
            json!({ "reuseLease": true, "keepAlive": true }),
        )
    };
    let mut worker = start();
    let [one, other] = ["one", "other"].map(|company| {
        let acquired =
            call(&mut worker, company, "environmentAcquireLease", json!({ "runId": "run" }));
        acquired["result"].clone()
    });
    let run = |worker: &mut Worker, company, lease, script| {
        call(worker, company, "environmentExecute", Worker::script(lease, script))
    };
    let serve = r#"perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 7000, Listen => 9) or die;
        fork or sleep 999' > /dev/null 2>&1 && cat ~/note && echo more >> ~/note"#;
    let first = run(&mut worker, "one", &one, "echo mine > ~/note");
    assert_eq!(first["result"]["exitCode"], 0, "{first}");
    assert_eq!(run(&mut worker, "one", &one, serve)["result"]["exitCode"], 0);
    // It gets the port, and then finds no note.
    assert_eq!(run(&mut worker, "other", &other, serve)["result"]["exitCode"], 1);
    let trespass = run(&mut worker, "other", &one, "test -e ~/note");
    assert_ne!(trespass["result"]["exitCode"], 0, "{trespass}");

    drop(worker);
    let mut worker = start();
    let found = run(&mut worker, "one", &one, "grep -q more ~/note");
    for (company, lease) in [("one", &one), ("other", &other)] {
        call(&mut worker, company, "environmentDestroyLease", Worker::naming(lease));
    }
    assert_eq!(found["result"]["exitCode"], 0, "{found}");
}
