//! A sandbox with no allow-list has its own ports and the outside, and nothing of this machine's.

use bridge_wire::egress::gateway::GATEWAY;
use end_to_end::Canned;

use crate::rig::{Rig, first_line};

#[test]
fn the_machines_loopback_is_closed_but_for_a_port_that_is_reached() {
    for rig in Rig::each() {
        let [given, other] = ["given\n", "other\n"].map(|body| Canned::http("200 OK", body));
        let get = |lease: &str, server: &Canned| {
            let port = server.port();
            let hosts = format!("localhost 127.0.0.1 {GATEWAY}");
            rig.sh(lease, &format!("for host in {hosts}; do curl -s $host:{port} || echo $?; done"))
        };
        let usual = &rig.acquire("");
        assert_eq!((&*get(usual, &given), given.connections()), ("7\n7\n7\n", 0));

        let reaching = &rig.acquire(&format!("--reach {}", given.port()));
        assert_eq!(get(reaching, &given), "given\ngiven\ngiven\n");
        assert_eq!((&*get(reaching, &other), other.connections()), ("7\n7\n7\n", 0));
        for lease in [usual, reaching] {
            assert_eq!(rig.sh(lease, "curl -sS https://open.example/who"), "stranger\n");
        }
    }
}

#[test]
fn a_fork_and_its_source_each_serve_the_same_port() {
    let serve = "python3 -m http.server --bind 127.0.0.1 8000 > /dev/null 2>&1 &";
    let get = "curl -s --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8000/page";
    for rig in Rig::each() {
        let source = &rig.acquire("");
        assert_eq!(rig.sh(source, &format!("echo source > page; {serve} {get}")), "source\n");
        let fork = rig.cli.ok(&["lease", "fork", source]);
        assert_eq!(rig.sh(fork.trim(), &format!("echo fork > page; {serve} {get}")), "fork\n");
        assert_eq!(rig.sh(source, get), "source\n");
    }
}

#[test]
fn a_port_that_a_close_has_taken_away_is_refused_until_it_is_allowed_again() {
    if !end_to_end::has_bubblewrap() {
        return;
    }
    let cli = end_to_end::Cli::default();
    let reaches =
        || cli.run(&["run", "--lease", "a", "--reach", "7", "--", "true"]).code == Some(0);
    cli.ok(&["lease", "acquire", "--name", "a", "--reach", "7"]);
    let at_first = reaches();
    cli.ok(&["lease", "network", "a", "--close"]);
    let once_closed = reaches();
    cli.ok(&["lease", "network", "a", "--allow", "localhost:7"]);
    let once_allowed = reaches();
    cli.ok(&["lease", "destroy", "a"]);
    assert_eq!([at_first, once_closed, once_allowed], [true, false, true]);
}

#[test]
fn an_open_lease_is_closed_while_it_runs_and_stays_so_after_a_sleep() {
    for rig in Rig::each() {
        let lease = &rig.acquire("");
        let mut download =
            rig.script(lease, "curl -sN https://api.example/endless").spawn().unwrap();
        assert_eq!(first_line(&mut download), "begun");
        rig.cli.ok(&["lease", "network", lease, "--close", "--allow", "open.example"]);
        assert!(!download.wait().unwrap().success());

        let has_only_its_list = || {
            let heard = rig.heard();
            let blocked = rig.sh(lease, "curl -sS https://api.example/who");
            assert!(blocked.contains("--allow api.example") && rig.heard() == heard, "{blocked}");
            assert_eq!(rig.sh(lease, "curl -sS https://open.example/who"), "stranger\n");
        };
        has_only_its_list();
        rig.cli.ok(&["lease", "sleep", lease]);
        has_only_its_list();
    }
}
