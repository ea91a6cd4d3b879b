//! The variables of a spec, and those that come from the bridge's machine.

use end_to_end::Finished;
use serde_json::json;

use crate::rig::{Backend, Rig, on_each};

#[test]
fn a_specs_variables_win_over_the_profiles_and_lose_to_a_commands() {
    on_each(|mut rig| {
        rig.start(&[]);
        let path = "/a:/usr/bin:/b:/bin";
        let env = json!({ "PATH": path, "ONE": "a b\n\"c\"", "TWO": "spec", "LD_DEBUG": "help" });
        let lease = rig.lease("a", json!({ "env": env }));
        // A program that took `LD_DEBUG=help` would only print a page, so the runner has not.
        let quiet = json!({ "env": { "LD_DEBUG": "", "TWO": "command" } });
        let seen = lease.run(r#"printf %s "$ONE $TWO""#, quiet).text();
        assert_eq!(seen, "a b\n\"c\" command");

        let lease = rig.lease("b", json!({ "env": { "PATH": path, "TWO": "spec" } }));
        lease.sh("mkdir -p ~; echo 'export TWO=profile PATH=/profile:$PATH' > ~/.profile");
        let seen = lease.sh("echo $TWO $PATH");
        assert!(seen.starts_with(&format!("spec {path}:")) && seen.contains(":/profile"), "{seen}");
        assert!(rig.refusal(json!({ "env": { "A": "x".repeat(200_000) } })).contains("120 KiB"));
    });
}

#[test]
fn the_machines_proxy_is_named_only_on_its_own_network_and_never_with_a_password() {
    on_each(|mut rig| {
        let authority = format!("{}/name", rig.folder("authority"));
        let variables = [
            ("HTTPS_PROXY", "http://proxy.invalid:3128"),
            ("http_proxy", "http://user:secret@proxy.invalid"),
            ("ALL_PROXY", "socks5://127.0.0.1:9"),
            ("SSL_CERT_FILE", &authority),
        ];
        rig.variables.extend(variables.map(|(name, value)| (name.into(), value.into())));
        rig.start(&["--allow-shared-network"]);
        let script =
            r#"echo "$HTTPS_PROXY,$http_proxy,$ALL_PROXY,$(cat "${SSL_CERT_FILE:-/dev/null}")""#;
        assert_eq!(rig.lease("a", json!({})).sh(script), ",,,authority\n");
        let shared = rig.lease("shared", json!({ "network": "shared" })).sh(script);
        assert_eq!(shared, "http://proxy.invalid:3128,,socks5://127.0.0.1:9,authority\n");
        assert_eq!(rig.lease("b", json!({ "network": "none" })).sh(script), ",,,\n");
    });
}

#[test]
fn a_person_is_told_of_a_proxy_that_is_not_passed_on_and_can_pass_it() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let proxy = "http://user:secret@proxy.invalid";
    rig.variables.push(("HTTPS_PROXY".into(), proxy.into()));
    let run = |options: &[&str]| {
        let arguments = [&["run"], options, &["--", "printenv", "HTTPS_PROXY"]].concat();
        Finished::from(rig.command(&arguments).output().unwrap())
    };
    // The gateway uses the proxy itself, so there is nothing to tell.
    let ran = run(&[]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
    let ran = run(&["--network", "shared"]);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("--env HTTPS_PROXY"), "{ran:?}");
    assert!(!ran.stderr.contains("secret"));
    let ran = run(&["--network", "shared", "--env", "HTTPS_PROXY"]);
    assert_eq!((ran.stdout.trim(), &*ran.stderr), (proxy, ""));
}
