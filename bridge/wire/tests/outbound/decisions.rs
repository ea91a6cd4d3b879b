//! Which requests go, and which of them carry a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bridge_wire::egress::*;

const VALUE: &str = "ghp_the-real-value";

fn secret(value: &str) -> Secret {
    let placeholder = placeholder("salt", "KEY", value);
    Secret { name: "KEY".into(), placeholder, value: value.into() }
}

fn policy(allowed: &str) -> Egress {
    Egress::new(parse_hosts(allowed).ok(), parse_protected("KEY=api.a.com").unwrap()).unwrap()
}

fn sent(secret: &Secret, outbound: &Outbound) -> Result<String, String> {
    match decide(&policy("*"), std::slice::from_ref(secret), outbound) {
        Verdict::Allowed { mut headers, .. } => Ok(headers.pop().unwrap().1),
        Verdict::Blocked { message } => Err(message),
    }
}

fn request(host: &str, claim: &str, authorization: &str) -> Outbound {
    let headers =
        vec![("Host".into(), claim.into()), ("authorization".into(), authorization.into())];
    Outbound { host: host.into(), port: 443, secure: true, headers }
}

#[test]
fn a_list_allows_its_hosts_and_ports_alone() {
    for (allowed, host, port, outcome) in [
        ("b.com", "B.com.", 443, "public"),
        ("b.com", "b.com", 22, "--allow b.com:22"),
        ("b.com", "x.b.com", 80, "--allow x.b.com"),
        ("b.com:22", "b.com", 443, "is not among"),
        ("*.b.com", "x.y.b.com", 80, "public"),
        ("*.b.com", "b.com", 80, "is not among"),
        ("*.b.com", "notb.com", 80, "is not among"),
        ("*", "192.0.2.1", 22, "public"),
        ("*", "localhost", 80, "private address"),
        ("*", "[::ffff:127.0.0.1]", 80, "private address"),
        ("* localhost:81", "localhost", 80, "private address"),
        ("*", "127.1", 80, "usual form"),
        ("*", "b.com\r\nx: y", 80, "usual form"),
        ("[::1]:81", "0::1", 81, "public"),
    ] {
        let tunnel = Outbound { host: host.into(), port, secure: false, headers: Vec::new() };
        match decide(&policy(allowed), &[], &tunnel) {
            Verdict::Blocked { message } => assert!(message.contains(outcome), "{host}: {message}"),
            Verdict::Allowed { decrypts, may_be_private, .. } => {
                assert_eq!((outcome, decrypts), ("public", false), "{host}");
                assert_eq!(may_be_private, !allowed.contains('*'), "{host}");
            }
        }
    }
}

#[test]
fn addresses_off_the_internet_are_private() {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.9.9.9 169.254.1.1 172.16.0.1 \
        172.31.255.255 192.168.1.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:192.0.2.1 ::10.0.0.1 \
        fe80::1 fc00::1 fd12::1 ff02::1 64:ff9b::a00:1 2002:7f00:1::";
    let public = "100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 192.0.2.1 2001:db8::1 \
        64:ff9b::c000:201";
    for (addresses, expected) in [(private, true), (public, false)] {
        for address in addresses.split(' ') {
            assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn a_secret_goes_into_plain_and_basic_headers_without_its_pasted_newline() {
    let secret = secret(&format!("{VALUE}\r\n"));
    let send = |header: String| sent(&secret, &request("api.a.com", "API.a.com:443", &header));
    assert_eq!(send(format!("Bearer {}", secret.placeholder)), Ok(format!("Bearer {VALUE}")));
    let basic = |password: &str| STANDARD.encode(format!("git:{password}"));
    let swapped = send(format!("basic {}", basic(&secret.placeholder)));
    assert_eq!(swapped, Ok(format!("Basic {}", basic(VALUE))));
    assert_eq!(send("Basic ???".into()), Ok("Basic ???".into()));
    assert!(send(secret.placeholder.repeat(2000)).unwrap_err().contains("too long"));
}

#[test]
fn a_value_with_a_line_break_never_gets_into_a_header() {
    let secret = secret("one\r\nX-Two: 2");
    let error = sent(&secret, &request("api.a.com", "api.a.com", &secret.placeholder)).unwrap_err();
    assert!(error.contains("KEY has a line break") && !error.contains("X-Two"), "{error}");
    assert!(decode_secrets(&encode_secrets(&[secret])).unwrap_err().contains("KEY"));
}

#[test]
fn a_secret_goes_only_to_its_host_over_https_when_the_names_agree() {
    let names = ["api.a.com", "API.A.COM.", "x.api.a.com", "api.a.com.b.com", "a.com", "b.com"];
    let secret = secret(VALUE);
    let mut random = fastrand::Rng::with_seed(15);
    let mut swaps = 0;
    for _ in 0..5000 {
        let host = random.usize(..names.len());
        let claim = random.usize(..names.len());
        let mut outbound = request(names[host], names[claim], &secret.placeholder);
        outbound.secure = random.bool();
        outbound.port = [443, 8443][random.usize(..2)];
        let has_claim = random.u8(..4) > 0;
        outbound.headers.drain(..usize::from(!has_claim));
        let outcome = sent(&secret, &outbound);
        let agree = host == claim || host.max(claim) < 2;
        assert_eq!(outcome.is_err(), has_claim && !agree, "{outbound:?}");
        let is_due = host < 2 && agree && has_claim && outbound.secure && outbound.port == 443;
        assert_eq!(format!("{outcome:?}").contains(VALUE), is_due, "{outbound:?}");
        swaps += u32::from(is_due);
    }
    assert!(swaps > 50);
}

#[test]
fn a_placeholder_keeps_only_the_public_prefix_of_its_value() {
    let made = placeholder("salt", "KEY", VALUE);
    assert!(made.starts_with("ghp_evermore_placeholder_"), "{made}");
    assert_ne!(made, placeholder("other", "KEY", VALUE));
    assert_ne!(made, placeholder("salt", "KEY", "ghp_other"));
    assert_eq!(decode_secrets(&encode_secrets(&[secret(VALUE)])), Ok(vec![secret(VALUE)]));
    assert!(check_secrets(&[secret(&"x".repeat(20_000))]).unwrap_err().contains("at most"));
}

#[test]
fn a_bundle_has_each_whole_certificate_once_and_no_key() {
    let block =
        |kind: &str, body: &str| format!("-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n");
    let one = block("CERTIFICATE", "AA\nAA");
    let two = block("CERTIFICATE", "BBBB");
    let windows =
        format!("\u{feff}{one}{}{two}", block("PRIVATE KEY", "CCCC")).replace('\n', "\r\n");
    let files = [one.clone(), windows, "-----BEGIN CERTIFICATE-----\nDD".into()];
    assert_eq!(join_certificates(files.map(String::into_bytes)), one + &two);
}

#[test]
fn loopback_hosts_are_those_that_are_named_and_allowed() {
    let protected = parse_protected("KEY=localhost:1").unwrap();
    let mut egress = Egress::new(None, protected).unwrap();
    egress.allow(parse_hosts("a.com *.localhost [::1]:2 a.localhost:3").unwrap());
    assert_eq!(Ok(egress.loopback_hosts()), parse_hosts("[::1]:2 a.localhost:3 localhost:1"));
    egress.allowed_hosts.clear();
    assert_eq!(egress.loopback_hosts(), []);
}

#[test]
fn an_open_policy_admits_the_local_network_and_only_the_named_ports_of_the_machine() {
    let open = Egress::open().reaching(&[5432]);
    let allows = |egress: &Egress, host: &str, port| {
        let tunnel = Outbound { host: host.into(), port, secure: false, headers: Vec::new() };
        matches!(decide(egress, &[], &tunnel), Verdict::Allowed { .. })
    };
    assert!(allows(&open, "192.168.1.1", 22) && !allows(&policy("*"), "192.168.1.1", 22));
    assert!(allows(&open, "localhost", 5432) && !allows(&open, "localhost", 5433));
    assert!(!allows(&open, "169.254.1.1", 80));
}
