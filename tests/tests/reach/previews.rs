//! `expose`, and `doctor`'s check of the wildcard. `tests/host/preview.test.ts` uses a browser.

use std::io::Write;
use std::net::TcpStream;

use end_to_end::{Bridge, Canned, Cli, Kind, eventually};
use serde_json::json;

use crate::rig::{Sandbox, rest};

/// The whole reply to a request for `url`, whose host is under `localhost`.
fn visit(url: &str) -> String {
    let host = url.trim().trim_start_matches("http://").trim_end_matches('/');
    let port: u16 = host.rsplit_once(".localhost:").unwrap().1.parse().unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let request = format!("GET / HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    String::from_utf8(rest(stream).unwrap()).unwrap()
}

#[test]
fn a_url_leads_to_its_own_sandbox_until_it_is_revoked_or_expires() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let cli = bridge.cli();
    let _both = ["first", "second"].map(|name| Sandbox::serving(&cli, name, "127.0.0.1"));
    let [first, second] = ["first", "second"].map(|name| cli.ok(&["expose", name, "3000"]));
    assert_eq!(first.lines().count(), 1, "{first}");
    assert!(visit(&first).ends_with("\r\n\r\nfirst") && visit(&second).ends_with("\r\n\r\nsecond"));

    let as_released = first.replace(".preview.localhost:", ".localhost:");
    assert!(as_released != first && visit(&as_released).ends_with("\r\n\r\nfirst"), "{first}");

    cli.ok(&["expose", "first", "3000", "--revoke"]);
    assert!(visit(&first).starts_with("HTTP/1.1 404") && visit(&second).ends_with("second"));
    let brief = cli.json(&["expose", "second", "3000", "--ttl", "1s"]);
    assert_eq!((&brief["url"], &brief["port"]), (&json!(second.trim()), &json!(3000)));
    eventually("it expires", || visit(&second).starts_with("HTTP/1.1 404"));

    for (arguments, cause) in [(&["8420"][..], "runner"), (&["3000", "--ttl", "30d"], "7")] {
        let refused = cli.run(&[&["expose", "first"], arguments].concat());
        assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{refused:?}");
    }
}

#[test]
fn doctor_says_whether_preview_host_names_lead_to_the_bridge() {
    let Some(bridge) = Bridge::start(Kind::Workerd, &[]) else { return };
    let verdict = |changes| {
        let report = Cli::with_config(&bridge.config(changes)).run(&["doctor"]).stdout;
        report.lines().find(|line| line.contains("preview host names")).unwrap().to_owned()
    };
    assert!(verdict(json!({})).starts_with("skip"));
    assert!(verdict(json!({ "previewHostname": "previews.localhost" })).starts_with("ok"));
    let stranger = Canned::http("404 Not Found", "");
    let stranger = stranger.address.replace("127.0.0.1", "previews.localhost");
    let failed = verdict(json!({ "previewHostname": stranger }));
    assert!(failed.starts_with("FAIL") && failed.contains("is not the bridge"), "{failed}");
}
