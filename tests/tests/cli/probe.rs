//! A failed probe's summary names the cause.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use end_to_end::{Bridge, Canned, Cli, TOKEN, has_bubblewrap, has_program};
use serde_json::{Value, json};

fn probe(url: &str) -> Cli {
    Cli::with_config(&json!({ "bridgeBaseUrl": url, "bridgeAuthToken": TOKEN }))
}

fn summary(probe: &mut Command) -> String {
    let output = probe.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.code() == Some(1)
            && report["ok"] == false
            && !report.to_string().contains(TOKEN),
        "{report}"
    );
    report["summary"].as_str().unwrap().into()
}

#[track_caller]
fn fails_with(cli: &Cli, cause: &str) {
    let summary = summary(&mut cli.command(&["probe", "--json"]));
    assert!(summary.contains(cause) && !summary.contains('\n'), "{summary}");
}

#[test]
fn a_wrong_token_is_named_with_its_fix() {
    let bridge = Bridge::plain();
    let cli = Cli::with_config(&bridge.config(json!({ "bridgeAuthToken": "wrong" })));
    fails_with(&cli, "refused the token (401)");
    let expected = format!(
        "error: the bridge at {} refused the token (401)\n  hint: bridgeAuthToken must equal the Worker's secret; set that with `npx wrangler secret put BRIDGE_AUTH_TOKEN`\n",
        bridge.url
    );
    assert_eq!(cli.run(&["run", "--", "true"]).stderr, expected);
}

#[test]
fn a_closed_port_is_named_as_refused() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    fails_with(&probe(&format!("http://{closed}")), "was refused");
}

/// In a namespace with no network, so that no name server is asked.
#[test]
fn a_name_with_no_address_is_named_as_dns() {
    if has_bubblewrap() {
        let cli = probe("https://bridge.invalid");
        let inner = cli.command(&["probe", "--json"]);
        let mut outer = Command::new("bwrap");
        outer
            .args(["--unshare-net", "--dev-bind", "/", "/"])
            .arg(inner.get_program())
            .args(inner.get_args())
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy");
        assert!(summary(&mut outer).starts_with("DNS has no address for https://bridge.invalid"));
    }
}

#[test]
fn a_server_that_is_no_bridge_is_named_so_and_its_words_are_not_quoted() {
    let echo = format!("you sent Bearer {TOKEN}");
    for server in [
        Canned::http("200 OK", "<html>Welcome</html>"),
        Canned::http("200 OK", "{}"),
        Canned::http("404 Not Found", &echo),
        Canned::http("401 Unauthorized", "who?"),
        Canned::raw("SSH-2.0-OpenSSH\r\n".into()),
    ] {
        fails_with(&probe(&server.url()), "is not a bridge");
    }
}

#[test]
fn tls_is_named_when_the_handshake_fails() {
    fails_with(
        &probe(&Canned::http("400 Bad Request", "").url().replace("http:", "https:")),
        "TLS handshake",
    );
}

#[test]
fn a_certificate_is_refused_until_the_machine_trusts_it() {
    if !has_program("openssl") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command
            .args(arguments.split(' '))
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(openssl(request).wait().unwrap().success());
    let mut server = openssl("s_server -accept 127.0.0.1:0 -key key -cert cert -www");
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let cli = probe(
        &lines
            .find_map(|line| Some(format!("https://{}", line.ok()?.strip_prefix("ACCEPT ")?)))
            .unwrap(),
    );
    let untrusted = summary(&mut cli.command(&["probe", "--json"]));
    let trusted =
        summary(cli.command(&["probe", "--json"]).env("SSL_CERT_FILE", folder.path().join("cert")));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(
        untrusted.contains("TLS certificate") && trusted.contains("is not a bridge"),
        "{untrusted}\n{trusted}"
    );
}

#[test]
fn https_goes_through_the_proxy_and_loopback_does_not() {
    let proxy = Canned::http("403 Forbidden", "");
    let bridge = Bridge::plain();
    let through = |cli: &Cli| {
        cli.command(&["probe"])
            .env("HTTPS_PROXY", proxy.url())
            .env("HTTP_PROXY", proxy.url())
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(through(&bridge.cli()) && proxy.connections() == 0);
    assert!(!through(&probe("https://bridge.invalid")) && proxy.connections() == 1);
}
