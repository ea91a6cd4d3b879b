//! Sandboxes in an image, on a real engine.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use bridge_wire::egress::gateway::SANDBOX;
use end_to_end::{BUSYBOX_IMAGE, DEBIAN_IMAGE, Finished, eventually};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::client::{first_line, is_sleeping};
use crate::rig::{Backend, Rig};

#[test]
fn an_image_with_no_glibc_runs_commands_and_a_destroy_leaves_no_container() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    rig.start(&[]);
    let acquired = rig.acquire("a", json!({})).ok();
    assert_eq!(acquired["bridge"]["isolation"], "container");
    assert_eq!(acquired["spec"]["network"], "private");
    let lease = rig.at("a");
    assert_eq!(lease.sh("test ! -e /lib64 && id -u && env | grep -c EVERMORE; true"), "0\n0\n");
    let daemon = lease.leave_a_daemon();
    assert_eq!(rig.containers(), 1);
    rig.destroy("a");
    assert!(rig.containers() == 0 && !is_sleeping(&daemon) && rig.sandbox_folders().is_empty());
}

#[test]
fn a_container_is_taken_over_with_its_command_running() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    rig.start(&[]);
    let script = "echo one; cat; exit 4";
    rig.lease("a", json!({})).start("c", script, json!({ "stdinOpen": true })).until("one\n");
    rig.flags.clear();
    rig.start(&[]);
    rig.at("a").send("PUT /commands/c/stdin?offset=0&end=true", b"two").ok();
    let ran = rig.at("a").attach("c", 4);
    assert_eq!((&*ran.text(), ran.code()), ("two", Some(4)));
    assert_eq!(rig.client().get("/leases/a").ok()["bridge"]["isolation"], "container");
    rig.destroy("a");
    assert_eq!(rig.containers(), 0);
}

#[test]
fn a_kill_of_a_run_or_of_its_keeper_too_stops_its_container_and_leaves_a_sleeper() {
    let Some(rig) = Rig::new(Backend::Docker) else { return };
    for kills_keeper in [false, true] {
        let script = "echo work > note; sleep 600.0417 & echo ready; wait";
        let mut run = rig.command(&["run", "--image", BUSYBOX_IMAGE, "--", "sh", "-c", script]);
        let mut run = run.spawn().unwrap();
        assert_eq!((&*first_line(&mut run), rig.containers()), ("ready", 1));
        if kills_keeper {
            kill_process(rustix::process::Pid::from_child(&run), Signal::STOP).unwrap();
            kill_process(rig.keepers()[0], Signal::KILL).unwrap();
        }
        run.kill().unwrap();
        run.wait().unwrap();
        eventually("its processes have ended", || {
            !is_sleeping("600.0417") && rig.keepers().is_empty()
        });
        let ok = |arguments: &[&str]| {
            let finished = Finished::from(rig.command(arguments).output().unwrap());
            assert_eq!(finished.code, Some(0), "{finished:?}");
            finished.stdout
        };
        let page: Value = serde_json::from_str(&ok(&["--json", "lease", "list"])).unwrap();
        let id = page["leases"][0]["id"].as_str().unwrap();
        assert_eq!(ok(&["run", "--lease", id, "--", "cat", "note"]), "work\n");
        ok(&["lease", "destroy", id]);
        assert_eq!(rig.containers(), 0);
    }
}

#[test]
fn a_served_bridge_runs_only_the_images_that_are_listed() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    rig.flags.clear();
    rig.start(&["--allow-image", BUSYBOX_IMAGE]);
    assert!(rig.refusal(json!({ "image": DEBIAN_IMAGE })).contains("--allow-image"));
    for name in ["", "a/../../info", "a?b", "-a", "a b"] {
        assert!(
            rig.refusal(json!({ "image": name })).contains("not the name of an image"),
            "{name}"
        );
    }
    rig.lease("a", json!({ "image": format!("{BUSYBOX_IMAGE}:latest") })).sh("true");
}

#[test]
fn private_containers_reach_only_their_own_ports() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    rig.start(&[]);
    let [one, other] = ["one", "other"].map(|id| rig.lease(id, json!({})));
    for (lease, name) in [(&one, "one"), (&other, "other")] {
        lease.sh(&format!("echo {name} > /tmp/name; httpd -p 8000 -h /tmp"));
    }
    let fetch = format!("wget -qO- http://{SANDBOX}:8000/name http://127.0.0.1:8000/name");
    assert_eq!([one.sh(&fetch), other.sh(&fetch)], ["one\none\n", "other\nother\n"]);
    let closed = rig.lease("closed", json!({ "network": "none" }));
    assert_eq!(closed.sh("tail -n +2 /proc/net/route"), "");
}

#[test]
fn a_missing_engine_is_named_with_the_fix() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let ran = Finished::from(rig.command(&["run", "--image", "x", "--", "true"]).output().unwrap());
    assert_eq!(ran.code, Some(125));
    rig.start(&["--allow-image", "x"]);
    for said in [ran.stderr, rig.refusal(json!({ "image": "x" }))] {
        assert!(said.contains("no-engine.sock") && said.contains("start Docker"), "{said}");
    }
}

/// The tests' engine has no registry to pull from, so this one is played.
#[test]
fn a_missing_image_is_pulled_by_one_tag_and_a_failure_is_explained() {
    let Some(rig) = Rig::new(Backend::Bubblewrap) else { return };
    let engine = UnixListener::bind(rig.cli.path("no-engine.sock")).unwrap();
    let run = rig.command(&["run", "--image", "tools/x", "--", "true"]).spawn().unwrap();
    let pull = concat!(
        r#"{"status":"Downloading","id":"a","progressDetail":{"current":1,"total":2}}"#,
        "\n",
        r#"{"errorDetail":{"message":"the disk is full"}}"#,
        "\n"
    );
    for (asked, status, body) in [
        ("/version", 200, "{}"),
        ("/images/tools/x:latest/json", 404, r#"{"message":"no such image"}"#),
        ("fromImage=tools%2Fx%3Alatest", 200, pull),
    ] {
        let (mut connection, _) = engine.accept().unwrap();
        let lines = BufReader::new(&connection).lines().map(Result::unwrap);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head.contains(asked), "{head}");
        write!(connection, "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
    }
    let said = Finished::from(run.wait_with_output().unwrap()).stderr;
    assert!(
        said.contains("pulling tools/x") && said.contains("pulled: the disk is full"),
        "{said}"
    );
}

#[test]
fn a_set_up_script_runs_again_once_its_images_tag_has_moved() {
    let Some(mut rig) = Rig::new(Backend::Docker) else { return };
    let tag = format!("evermore-test/moving:{}", std::process::id());
    rig.start(&["--allow-image", &tag]);
    let spec =
        json!({ "image": tag, "setupScript": "ls /etc | grep -c debian_version >seen || true" });
    for (id, image, seen) in [("a", BUSYBOX_IMAGE, "0\n"), ("b", DEBIAN_IMAGE, "1\n")] {
        rig.docker(&["tag", image, &tag]);
        assert_eq!(rig.lease(id, spec.clone()).sh("cat /workspace/seen"), seen);
    }
    rig.docker(&["rmi", &tag]);
}

#[test]
fn the_engine_is_that_of_the_chosen_docker_context() {
    let Some(rig) = Rig::new(Backend::Docker) else { return };
    let folder = rig.folder("docker");
    let endpoint = format!("--docker=host={}", rig.variables[0].1);
    rig.docker(&["--config", &folder, "context", "create", "tests", &endpoint]);
    // With DOCKER_HOST set, docker would record no choice.
    std::fs::write(format!("{folder}/config.json"), r#"{ "currentContext": "tests" }"#).unwrap();
    let run = |context: &str| {
        let mut run = rig.command(&["run", "--image", BUSYBOX_IMAGE, "--", "echo", "inside"]);
        run.env_remove("DOCKER_HOST").env("DOCKER_CONFIG", &folder).env("DOCKER_CONTEXT", context);
        Finished::from(run.output().unwrap())
    };
    assert_eq!(run("").stdout, "inside\n");
    assert!(run("missing").stderr.contains("the Docker context missing is not in"));
}
