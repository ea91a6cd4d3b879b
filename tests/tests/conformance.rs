//! The conformance suite and `doctor`, through the real component, on each of our bridges.

use end_to_end::proxy::{Fault, Proxy};
use end_to_end::{Bridge, Cli, DEBIAN_IMAGE, Kind, TOKEN, docker_host, has_landlock};
use host_harness::conformance::{Suite, Verdict, checks};
use host_harness::{Command, Provider};
use serde_json::{Value, json};

fn conforms(kind: Kind, variables: &[(&str, &str)], skipped: usize) {
    let Some(bridge) = Bridge::start(kind, variables) else { return };
    let report = bridge.cli().ok(&["conformance", "--transcript"]);
    assert!(report.ends_with(&format!(" passed, 0 failed, {skipped} skipped\n")), "{report}");
    assert!(report.contains("acquire LeaseRequest") && !report.contains(TOKEN));
    assert_eq!(bridge.leases(), [""; 0]);
    let company = &report[report.find("conformance-").unwrap()..][.."conformance-".len() + 16];
    let left = bridge.cli().json(&["snapshot", "list", "--company", company]);
    assert!(report.contains("SnapshotState::Ready") && left["snapshots"] == json!([]), "{left}");
}

#[test]
fn the_local_bridge_conforms_without_bubblewrap() {
    conforms(Kind::Plain, &[], 20);
}

#[test]
fn the_local_bridge_conforms_under_bubblewrap() {
    conforms(Kind::Isolated, &[], 0);
}

#[test]
fn the_local_bridge_conforms_under_landlock() {
    if !has_landlock() {
        return;
    }
    let report = Cli::default().ok(&["conformance", "--isolation", "landlock"]);
    assert!(report.contains("confined by Landlock") && report.contains(" 0 failed, "), "{report}");
    let mut skipped = report.lines().filter(|line| line.starts_with("skip"));
    assert!(!skipped.any(|line| line.contains("this machine")), "{report}");
}

#[test]
fn the_local_bridge_conforms_on_docker() {
    let Some(host) = docker_host() else { return };
    let variables = [("DOCKER_HOST", &*host), ("HOST_HARNESS_DEFAULT_IMAGE", DEBIAN_IMAGE)];
    conforms(Kind::Plain, &variables, 0);
}

#[test]
fn the_template_conforms_on_workerd() {
    // Its config has no host name for previews, and 18 checks are for the local bridge alone.
    conforms(Kind::Workerd, &[], 20);
}

#[test]
fn doctor_passes_with_no_config_and_leaves_nothing() {
    let cli = Cli::default();
    let report = cli.json(&["doctor"]);
    assert_eq!(
        (&report["ok"], &report["passed"], &report["skipped"]),
        (&json!(true), &json!(11), &json!(0)),
        "{report:#}"
    );
    assert_eq!(cli.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn doctor_stops_at_a_wrong_token_and_gives_the_fix() {
    let bridge = Bridge::plain();
    let finished =
        Cli::with_config(&bridge.config(json!({ "bridgeAuthToken": "wrong" }))).run(&["doctor"]);
    assert_eq!(finished.code, Some(1));
    let failure = finished.stdout.split_once("FAIL").unwrap().1;
    assert!(
        failure.contains("refused the token (401)")
            && failure.contains("fix: bridgeAuthToken must equal"),
        "{failure}"
    );
    assert!(finished.stdout.ends_with("2 passed, 1 failed, 8 skipped\n"));
}

/// A suite that has got as far as a running sandbox.
async fn begun(config: Value) -> Suite {
    let suite = Suite::new(Provider::builtin().unwrap(), &config.to_string());
    for name in ["the config is valid", "the bridge takes the token", "a sandbox starts"] {
        assert_eq!(failure(&suite, name).await, None);
    }
    suite
}

/// Runs the check whose name begins so.
async fn verdict(suite: &Suite, name: &str) -> Verdict {
    let check = checks().into_iter().find(|check| check.name.starts_with(name)).unwrap();
    suite.run(&check).await.verdict
}

/// The cause, if that check fails.
async fn failure(suite: &Suite, name: &str) -> Option<String> {
    match verdict(suite, name).await {
        Verdict::Passed { .. } => None,
        Verdict::Failed { cause, .. } => Some(cause),
        Verdict::Skipped { reason } => panic!("{name}: {reason}"),
    }
}

#[tokio::test]
async fn a_bridge_that_leaves_a_closed_network_open_fails() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let proxy = Proxy::start(&bridge.url);
    let suite = begun(bridge.config(json!({ "bridgeBaseUrl": proxy.url }))).await;
    let check = "a sandbox without internet access";
    assert_eq!(failure(&suite, check).await, None);
    let port = proxy.url.rsplit_once(':').unwrap().1;
    let reaching = format!(r#""reach":[{port:6}]"#).leak() as &str;
    let leave_open = move || Fault::Rewrite(r#""network":"none""#, reaching);
    proxy.plan(move |_| leave_open());
    let cause = failure(&suite, check).await.unwrap();
    assert!(proxy.faults() > 0 && cause.contains("its network is open"), "{cause}");

    // A bridge that no sandbox can reach proves nothing about a network that has a route out.
    let blocked = Fault::page(403, &[], "");
    proxy.plan(move |head| if head.contains("curl/") { blocked.clone() } else { leave_open() });
    assert!(matches!(verdict(&suite, check).await, Verdict::Skipped { .. }));
    assert!(suite.clean_up().await.is_empty());
}

#[tokio::test]
async fn a_bridge_that_ignores_a_reached_port_fails() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let proxy = Proxy::start(&bridge.url);
    let suite = begun(bridge.config(json!({ "bridgeBaseUrl": proxy.url }))).await;
    let check = "a server on this machine's loopback";
    assert_eq!(failure(&suite, check).await, None);
    proxy.plan(|_| Fault::Rewrite(r#""reach":"#, r#""reac_":"#));
    assert!(failure(&suite, check).await.is_some() && proxy.faults() > 0);
    assert!(failure(&suite, "a reset from a server").await.is_some());
    proxy.plan(|_| Fault::Rewrite(r#""egress":"#, r#""egres_":"#));
    assert!(failure(&suite, "plain TCP").await.unwrap().starts_with("it did not reach"));
    assert!(suite.clean_up().await.is_empty());
}

#[tokio::test]
async fn a_bridge_that_ignores_a_disk_limit_fails() {
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let suite = begun(bridge.config(json!({ "bridgeBaseUrl": proxy.url }))).await;
    proxy.plan(|_| Fault::Rewrite(r#""diskBytes":"#, r#""diskByte_":"#));
    let cause = failure(&suite, "a sandbox that outgrows its disk").await.unwrap();
    assert_eq!(cause, "it ran on with twice as much");
    assert!(suite.clean_up().await.is_empty());
}

#[tokio::test]
async fn a_token_that_a_command_can_see_fails_however_short_it_is() {
    // The short one is part of every sandbox's PATH.
    for token in ["bin", TOKEN] {
        let bridge = Bridge::start(Kind::Plain, &[("BRIDGE_AUTH_TOKEN", token)]).unwrap();
        let changes = json!({ "bridgeAuthToken": token });
        let suite = begun(bridge.config(changes.clone())).await;
        assert_eq!(failure(&suite, "the token is in no log").await, None);

        let environment = bridge.environment(changes);
        let lease = environment.list(None, 1, false).await.unwrap().leases.remove(0).lease;
        let leak = Command::shell(format!("echo export LEAKED={token} > ~/.profile"));
        environment.output(&lease, &leak, b"").await.unwrap();
        let cause = failure(&suite, "the token is in no log").await;
        assert!(suite.clean_up().await.is_empty());
        assert!(cause.unwrap().starts_with("a command can see it"));
    }
}

#[tokio::test]
async fn a_bridge_that_forgets_whose_a_command_is_fails() {
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let suite = begun(bridge.config(json!({ "bridgeBaseUrl": proxy.url }))).await;
    proxy.plan(|head| match head.contains("/commands/") {
        true => Fault::Rewrite("holder=", "nobody="),
        false => Fault::None,
    });
    let cause = failure(&suite, "cancelling one run").await.unwrap();
    assert!(cause.starts_with("the other run's") && cause.contains("SIGTERM"), "{cause}");
    assert!(suite.clean_up().await.is_empty());
}

#[tokio::test]
async fn a_bridge_that_starts_leases_empty_or_counts_nothing_fails() {
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let suite = begun(bridge.config(json!({ "bridgeBaseUrl": proxy.url }))).await;
    for (check, sent, arrives, cause) in [
        ("a snapshot starts", r#""snapshot":"#, r#""_ignored":"#, "saved/link"),
        ("forks start", r#""forkOf":"#, r#""forkO_":"#, r#"got "more"#),
        ("a set-up script", r#""setupScript":"#, r#""setupScrip_":"#, "prepared"),
        ("usage counts", "by=environment", "by=day&ignored", "no row"),
    ] {
        proxy.plan(move |_| Fault::Rewrite(sent, arrives));
        let found = failure(&suite, check).await.expect(check);
        assert!(found.contains(cause), "{check}: {found}");
    }
    assert!(suite.clean_up().await.is_empty());
    assert_eq!(bridge.leases(), [""; 0]);
}
