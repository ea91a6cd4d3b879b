//! The proxy, between a client and a host that are both on this machine.

mod rig;

use bridge_wire::egress::{Verdict, parse_hosts};
use hyper_util::client::proxy::matcher::Matcher;
use rig::{Host, PLACEHOLDER, Rig, VALUE, exchange, read_to, send, tls};

fn get(url: &str, host: &str) -> String {
    format!("GET {url} HTTP/1.1\r\nHost: {host}\r\nX-Api-Key: {PLACEHOLDER}")
}

async fn localhost() -> (Host, String) {
    let host = Host::start("localhost").await;
    let name = format!("localhost:{}", host.port);
    (host, name)
}

#[track_caller]
fn has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in {text:?}");
}

#[tokio::test]
async fn a_secret_is_sent_over_https_alone_on_one_kept_connection() {
    let (host, name) = localhost().await;
    let rig = Rig::start(&host, "", &format!("KEY={name}"));
    let mut stream = rig.decrypted(&name).await;
    for url in ["/a?b", "https://other.example/a?b"] {
        let answer = exchange(&mut stream, &get(url, &name)).await;
        has(&answer, &format!("GET /a?b HTTP/1.1\r\nHost: {name}\r\nX-Api-Key: {VALUE}\r\n\r\n"));
    }
    assert_eq!(host.heard().matches('+').count(), 1);

    let plain = get(&format!("http://{name}/"), &name) + "\r\nProxy-Authorization: mine";
    has(&exchange(&mut rig.open().await, &plain).await, &format!("{PLACEHOLDER}\r\n\r\n"));
    has(&exchange(&mut rig.tunnel(&name).await, &get("/", &name)).await, PLACEHOLDER);
    has(&exchange(&mut rig.open().await, &get(&format!("https://{name}"), &name)).await, VALUE);
}

#[tokio::test]
async fn a_host_with_no_secret_is_not_decrypted() {
    let (host, name) = localhost().await;
    let rig = Rig::start(&host, &name, "KEY=api.example");
    let mut stream = tls(rig.tunnel(&name).await, "localhost", &host.certificate).await;
    has(&exchange(&mut stream, &get("/", &name)).await, PLACEHOLDER);
}

#[tokio::test]
async fn nothing_is_sent_when_a_name_disagrees_or_the_host_is_not_verified() {
    let (host, name) = localhost().await;
    let (stranger, strange) = localhost().await;
    let address = format!("127.0.0.1:{}", host.port);
    let rig = Rig::start(&host, "", &format!("KEY={name},{strange},{address}"));
    for (to, claim, says) in [
        (&name, "other.example", "403 Blocked by the sandbox: this request goes to localhost"),
        (&strange, strange.as_str(), "502 The sandbox's proxy could not reach"),
        (&address, address.as_str(), "not valid for name"),
    ] {
        has(&exchange(&mut rig.decrypted(to).await, &get("/", claim)).await, says);
    }
    assert!(!(host.heard() + &stranger.heard()).contains("GET"));
}

#[tokio::test]
async fn bodies_and_upgrades_flow_both_ways_before_they_end() {
    let (host, name) = localhost().await;
    let rig = Rig::start(&host, "", &format!("KEY={name}"));
    for (head, status) in [
        ("POST /stream HTTP/1.1\r\nTransfer-Encoding: chunked", "200"),
        ("GET /upgrade HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: echo", "101"),
    ] {
        let mut stream = rig.decrypted(&name).await;
        has(&exchange(&mut stream, head).await, status);
        for word in ["one", "two"] {
            send(&mut stream, &format!("3\r\n{word}\r\n")).await;
            has(&read_to(&mut stream, word).await, word);
        }
    }
}

#[tokio::test]
async fn a_blocked_client_is_told_the_host_and_the_fix() {
    let (host, name) = localhost().await;
    let rig = Rig::start(&host, "", "");
    let fix = format!("lease network ID --allow {name}");
    let connect = format!("CONNECT {name} HTTP/1.1");
    for head in [connect.clone(), get(&format!("http://{name}/private"), &name)] {
        let answer = exchange(&mut rig.open().await, &head).await;
        assert!(answer.starts_with("HTTP/1.1 403") && !answer.contains("private"), "{answer}");
        assert_eq!(answer.matches(&fix).count(), 2, "{answer}");
    }
    let mut curl = rig.open().await;
    has(&exchange(&mut curl, &format!("{connect}\r\nUser-Agent: curl/8")).await, "200");
    let mut curl = tls(curl, "localhost", &rig.certificate).await;
    has(&exchange(&mut curl, &get("/", &name)).await, &fix);
    assert_eq!(host.heard(), "");
}

#[tokio::test]
async fn a_name_that_leads_to_loopback_is_refused_unless_it_may() {
    let (host, name) = localhost().await;
    let as_by_wildcard = |verdict| match verdict {
        Verdict::Allowed { headers, decrypts, .. } => {
            Verdict::Allowed { headers, decrypts, may_be_private: false }
        }
        blocked => blocked,
    };
    let rig = Rig::with(Matcher::builder().build(), &host, &name, "", as_by_wildcard);
    for head in [format!("CONNECT {name} HTTP/1.1"), get(&format!("http://{name}/"), &name)] {
        has(&exchange(&mut rig.open().await, &head).await, "leads to a loopback or private");
    }
    assert_eq!(host.heard(), "");
}

#[tokio::test]
async fn the_machines_own_proxy_is_used_except_for_loopback() {
    let host = Host::start("api.example").await;
    let (direct, name) = localhost().await;
    let proxies = Matcher::builder().all(format!("http://me:pw@127.0.0.1:{}", host.port)).build();
    let rig = Rig::with(proxies, &host, &name, "KEY=api.example", |it| it);
    let secure =
        exchange(&mut rig.decrypted("api.example:443").await, &get("/", "api.example")).await;
    assert!(secure.contains(VALUE) && !secure.contains("bWU6cHc="), "{secure}");
    exchange(&mut rig.open().await, &get("http://api.example/a", "api.example")).await;
    exchange(&mut rig.open().await, &get(&format!("http://{name}/b"), &name)).await;
    has(&host.heard(), "CONNECT api.example:443 HTTP/1.1");
    has(&host.heard(), "GET http://api.example:80/a HTTP/1.1");
    assert_eq!(host.heard().matches("proxy-authorization: Basic bWU6cHc=").count(), 2);
    has(&direct.heard(), "GET /b HTTP/1.1");
}

#[tokio::test]
async fn a_disconnect_closes_only_what_is_no_longer_allowed() {
    let (host, kept) = localhost().await;
    let (_other, cut) = localhost().await;
    let rig = Rig::start(&host, &format!("{kept} {cut}"), "");
    let mut staying = rig.tunnel(&kept).await;
    let mut going = rig.tunnel(&cut).await;
    rig.egress.lock().unwrap().allowed_hosts = parse_hosts(&kept).unwrap();
    rig.proxy.disconnect();
    assert_eq!(read_to(&mut going, "never").await, "");
    has(&exchange(&mut staying, &get("/", &kept)).await, "200 OK");
    drop(rig);
    assert_eq!(read_to(&mut staying, "never").await, "");
}

#[tokio::test]
async fn heads_and_connections_past_their_limits_are_refused() {
    let (host, name) = localhost().await;
    let rig = Rig::start(&host, &name, "");
    let long = format!("GET http://{name}/ HTTP/1.1\r\nX: {}", "x".repeat(150_000));
    has(&exchange(&mut rig.open().await, &long).await, "431");
    has(&exchange(&mut rig.open().await, "GET / HTTP/1.1").await, "400 The sandbox's proxy takes");

    bridge_runner::allow_many_descriptors();
    let rig = Rig::start(&host, "", "");
    let mut open = Vec::new();
    for _ in 0..512 {
        let mut stream = rig.open().await;
        has(&exchange(&mut stream, "GET / HTTP/1.1").await, "400");
        open.push(stream);
    }
    has(&exchange(&mut rig.open().await, "GET / HTTP/1.1").await, "503 The sandbox has 512");
}
