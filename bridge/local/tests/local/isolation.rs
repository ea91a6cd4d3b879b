//! What a command can and can't reach.

use std::net::TcpListener;

use bridge_wire::egress::gateway::resolver_config;
use serde_json::json;

use crate::fixture::{Setup, TOKEN};

crate::harness::tests![
    a_command_sees_nothing_of_the_user_the_bridge_or_another_lease,
    any_writable_path_can_be_the_workspace,
    a_closed_network_is_closed_or_refused,
];

fn a_command_sees_nothing_of_the_user_the_bridge_or_another_lease(setup: Setup) {
    let bridge = setup.start();
    let mine = bridge.lease("a", json!({}));
    let other = bridge.lease("b", json!({}));
    let seen = mine.sh("env; cat /proc/$PPID/environ /proc/$PPID/cmdline; true");
    assert!(!seen.contains(TOKEN) && !seen.contains("SETUP"), "{seen}");
    other.sh("touch ~/theirs \"${TMPDIR:-/tmp}/theirs\"");
    mine.sh("test ! -e ~/theirs && test ! -e \"${TMPDIR:-/tmp}/theirs\"");
    if !setup.isolated {
        let users = std::env::var("PATH").unwrap();
        let path = mine.sh(r#"printf %s ":$PATH:""#);
        return assert!(users.split_terminator(':').all(|it| path.contains(it)), "{path}");
    }
    let daemon = other.leave_a_daemon();
    let seen = mine.sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true");
    assert!(!seen.contains(TOKEN) && !seen.contains(&daemon) && !seen.contains("as-bridge"));
    for path in [setup.home.clone(), setup.state_dir.clone(), std::env::current_exe().unwrap()] {
        mine.sh(&format!("test ! -e '{}'", path.display()));
    }
    mine.sh("test ! -w /usr && test ! -w /etc && test ! -w /.evermore/runner");
    assert_eq!(
        mine.sh("whoami; grep CapEff /proc/self/status"),
        "sandbox\nCapEff:\t0000000000000000\n"
    );
    assert_eq!(mine.sh("cat /etc/resolv.conf"), resolver_config());
    let authorities = "/etc/ssl/certs/ca-certificates.crt";
    if let Ok(outside) = std::fs::read_to_string(authorities) {
        assert!(mine.sh(&format!("cat {authorities}")) == outside);
    }
}

fn any_writable_path_can_be_the_workspace(setup: Setup) {
    let bridge = setup.start();
    let cwd = setup.home.join("my project");
    let remote = bridge.acquire("a", 1, json!({ "cwd": cwd })).ok()["remoteCwd"].clone();
    assert_eq!(remote == json!(cwd), setup.isolated);
    let lease = bridge.at("a", 1);
    assert_eq!(
        lease.run("touch file && printf %s \"$PWD\"", json!({ "cwd": remote })).text(),
        remote
    );
    assert_eq!(lease.call("POST /directories", json!({ "path": remote })).ok()["path"], remote);
    assert!(!cwd.exists());
    if setup.isolated {
        assert!(
            bridge
                .acquire("b", 1, json!({ "cwd": "/usr/x" }))
                .refused(400, "invalid_cwd")
                .contains("/usr/x")
        );
        assert_eq!((bridge.end_reason("b"), setup.sandbox_count()), (json!("failed"), 1));
    }
}

fn a_closed_network_is_closed_or_refused(setup: Setup) {
    let bridge = setup.start();
    let closed = json!({ "spec": { "network": "none" } });
    if !setup.isolated {
        return drop(bridge.acquire("a", 1, closed).refused(422, "unsupported"));
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    let reaching = json!({ "spec": { "reach": [port] } });
    for (id, more, code) in
        [("reaching", reaching, 0), ("usual", json!({}), 1), ("closed", closed, 1)]
    {
        let ran = bridge.lease(id, more).run("", json!({ "argv": ["bash", "-c", connect] }));
        assert_eq!(ran.code(), Some(code), "{id}");
    }
}
