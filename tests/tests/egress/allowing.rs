//! A sandbox reaches what is listed and nothing else, and the list changes while it runs.

use bridge_wire::egress::gateway::GATEWAY;
use end_to_end::Finished;
use serde_json::json;

use crate::rig::{Rig, first_line};

/// Starts a server of the sandbox's own, and asks it for a page.
const OWN_SERVER: &str = r#"
    echo inside > page
    python3 -m http.server --bind 127.0.0.1 8000 > /dev/null 2>&1 &
    curl -s --retry 60 --retry-delay 1 --retry-connrefused http://localhost:8000/page
    kill $!"#;

pub fn story(rig: Rig) {
    let lease = &rig.acquire("--allow-host HTTPS://Open.Example/a/page");
    assert_eq!(rig.sh(lease, "curl -sS https://open.example/who"), "stranger\n");
    assert_eq!(rig.sh(lease, OWN_SERVER), "inside\n");
    nothing_else_gets_out(&rig, lease);

    let network =
        |options: &[&str]| rig.cli.json(&[&["lease", "network", lease], options].concat());
    let asked = &network(&[])["asked"];
    assert_eq!(
        asked[0],
        json!({ "host": "open.example", "port": 443, "allowed": 1, "blocked": 0 })
    );
    assert_eq!(asked[1], json!({ "host": "api.example", "port": 443, "allowed": 0, "blocked": 2 }));
    let loopback = format!("localhost:{}", rig.ports[0]);
    let suggested = json!(["api.example", loopback, "open.example", "open.example:8443"]);
    assert_eq!(network(&["--suggest"])["allowedHosts"], suggested);

    // A server of this machine's is at the same port inside.
    let machine = format!("localhost:{}", rig.ports[1]);
    network(&["--allow", &format!("api.example,{machine}")]);
    let both = format!("curl -sS https://api.example/who; curl -sS https://{machine}/who");
    assert_eq!(rig.sh(lease, &both), "stranger\nstranger\n");

    let mut download = rig.script(lease, "curl -sN https://api.example/endless").spawn().unwrap();
    assert_eq!(first_line(&mut download), "begun");
    network(&["--close", "--allow", "*:1"]);
    assert!(!download.wait().unwrap().success());
    let closed = Finished::from(rig.script(lease, &both).output().unwrap());
    assert!(closed.stdout.contains("--allow api.example") && closed.code == Some(7), "{closed:?}");

    let listed = network(&["--allow", "models,apt"]).to_string();
    for host in
        ["platform.claude.com", "auth.openai.com", "oauth2.googleapis.com", "archive.ubuntu.com"]
    {
        assert!(listed.contains(host), "{listed}");
    }

    network(&["--allow", "*"]);
    let heard = rig.heard();
    let private =
        rig.sh(lease, &format!("curl -sS http://{GATEWAY}:{}/who 2>&1 || true", rig.ports[0]));
    assert!(private.contains("curl: (7)") && rig.heard() == heard, "{private}");
}

/// Only the web's own ports are told why. Any other is closed.
fn nothing_else_gets_out(rig: &Rig, lease: &str) {
    let [http, _, udp] = &rig.ports;
    let heard = rig.heard();
    for (attempt, says) in [
        (format!("bash -c 'echo out > /dev/udp/127.0.0.1/{udp}' && echo sent"), "sent"),
        (format!("bash -c 'echo out > /dev/udp/{GATEWAY}/{udp}' && echo sent"), "sent"),
        ("curl -sS https://api.example/who".into(), "--allow api.example"),
        ("git ls-remote https://api.example/repo.git".into(), "--allow api.example"),
        ("curl -sS http://open.example:8443/who".into(), "curl: (7)"),
        (format!("curl -sS http://127.0.0.1:{http}/who"), "curl: (7)"),
        (format!("curl -sS http://{GATEWAY}:{http}/who"), "curl: (7)"),
    ] {
        let said = rig.sh(lease, &format!("{{ {attempt}; }} 2>&1 || true"));
        assert!(said.contains(says), "{attempt}: {said}");
    }
    assert_eq!(rig.sh(lease, "env | grep -iE '^([a-z]+_proxy|ld_preload)=' || true"), "");
    assert_eq!(rig.heard(), heard);
}
