//! What a command can see of this machine, with bubblewrap and without.

use end_to_end::{Bridge, Canned, Cli, Kind, TOKEN, has_bubblewrap};
use serde_json::json;

use crate::{refused, words};

#[test]
fn under_bubblewrap_a_command_sees_no_token_home_or_other_lease() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    std::fs::write(cli.path("home/diary"), "dear diary").unwrap();
    let [mine, other] = [(); 2].map(|()| cli.ok(&["lease", "acquire"]).trim().to_owned());
    cli.ok(&[
        "run",
        "--lease",
        &other,
        "--",
        "sh",
        "-c",
        "echo theirs | tee private ~/private /tmp/private",
    ]);
    let address =
        std::fs::read_to_string(cli.path("home/.local/state/host-harness/background.json"))
            .unwrap();
    let token = serde_json::from_str::<serde_json::Value>(&address).unwrap()["token"]
        .as_str()
        .unwrap()
        .to_owned();

    let look = r#"env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline private ~/private /tmp/private; find "$0" -type f -exec cat {} +; echo looked"#;
    let seen = cli.ok(&[
        "run",
        "--lease",
        &mine,
        "--",
        "sh",
        "-c",
        look,
        cli.path("home").to_str().unwrap(),
    ]);
    assert!(
        seen.ends_with("looked\n")
            && [&token, "dear diary", "theirs"].iter().all(|secret| !seen.contains(secret)),
        "{seen}"
    );
    assert_ne!(cli.run(&["run", "--lease", &mine, "--", "touch", "/usr/planted"]).code, Some(0));
    [mine, other].iter().for_each(|lease| drop(cli.ok(&["lease", "destroy", lease])));
}

#[test]
fn without_bubblewrap_every_start_and_probe_says_so() {
    let cli = Cli::default();
    let run = cli.run(&["run", "--isolation", "none", "--", "true"]);
    assert!(
        run.code == Some(0) && run.stderr.starts_with("warning: nothing is isolated"),
        "{run:?}"
    );
    let probe = cli.ok(&["probe", "--isolation", "none"]);
    assert!(probe.contains("nothing is isolated") && probe.contains("--isolation none"), "{probe}");
}

#[test]
fn a_token_in_the_callers_environment_reaches_no_process_of_a_sandbox() {
    let bridge = Bridge::plain();
    let cli = Cli::with_config(&json!({ "bridgeBaseUrl": bridge.url }));
    let look = format!(
        r#"id=$$; until [ $id -le 1 ] || [ $id = {} ]; do cat /proc/$id/environ /proc/$id/cmdline; id=$(awk '/^PPid/ {{ print $2 }}' /proc/$id/status); done"#,
        bridge.process_id()
    );
    let output = cli
        .command(&["run", "--", "sh", "-c", &look])
        .env("BRIDGE_AUTH_TOKEN", TOKEN)
        .output()
        .unwrap();
    let seen = String::from_utf8_lossy(&output.stdout);
    assert!(seen.contains("runner") && !seen.contains(TOKEN), "{seen}");
}

#[test]
fn the_network_is_closed_under_bubblewrap_and_refused_without() {
    let closed =
        |bridge: &Bridge| Cli::with_config(&bridge.config(json!({ "enableInternet": false })));
    let plain = Bridge::plain();
    let ran = closed(&plain).run(&["run", "--", "true"]);
    assert!(ran.code == Some(125) && ran.stderr.contains("bubblewrap"), "{ran:?}");

    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let server = Canned::http("200 OK", "");
    let connect = [
        "run",
        "--",
        "bash",
        "-c",
        &format!("echo > /dev/tcp/{}", server.address.replace(':', "/")),
    ];
    assert_eq!(closed(&bridge).run(&connect).code, Some(1));
    assert_eq!(bridge.cli().run(&connect).code, Some(1));
    assert_eq!(server.connections(), 0);
    bridge.cli().ok(&[&["run", "--reach", server.port()], &connect[1..]].concat());
}

#[test]
fn no_isolation_holds_for_the_lease_that_asks_for_it_alone() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let diary = cli.path("home/diary");
    std::fs::write(&diary, "dear diary").unwrap();
    cli.ok(&words("lease acquire --name loose --isolation none"));
    cli.ok(&words("lease acquire --name usual"));
    let seen = ["loose", "usual"].map(|lease| {
        let read = cli.run(&["run", "--lease", lease, "--", "cat", diary.to_str().unwrap()]);
        (read.stdout, cli.ok(&["lease", "show", lease]))
    });
    cli.ok(&words("lease destroy loose usual"));
    let [(loose, loose_shown), (usual, usual_shown)] = seen;
    assert_eq!((&*loose, &*usual), ("dear diary", ""));
    assert!(usual_shown.contains("confined by bubblewrap") && loose_shown.contains("not confined"));
}

#[test]
fn a_bridge_that_serves_others_gives_nothing_of_its_machine_unasked() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let cli = &bridge.cli();
    refused(cli, "run --isolation none -- true", "--isolation none");
    refused(cli, "run --network shared -- true", "--allow-shared-network");
    assert_eq!(bridge.leases(), [""; 0]);
}

#[test]
fn the_filter_refuses_keyrings_and_leaves_user_namespaces() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let keyctl = if cfg!(target_arch = "aarch64") { 219 } else { 250 };
    // The kernel itself answers an operation that it does not know with EOPNOTSUPP.
    let ask =
        format!(r#"syscall({keyctl}, 9999); print $!{{EPERM}} || $!{{ENOSYS}} ? "refused" : $!"#);
    assert_eq!(cli.ok(&["run", "--", "perl", "-e", &ask]), "refused");
    assert_eq!(cli.ok(&words("run -- grep Seccomp: /proc/self/status")), "Seccomp:\t2\n");
    let nested = "unshare -Urm sh -c 'mount -t tmpfs tmpfs /tmp && id -u'";
    assert_eq!(cli.ok(&["run", "--", "sh", "-c", nested]), "0\n");
}
