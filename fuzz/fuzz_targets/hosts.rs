//! Any list of hosts is read or refused, and no request takes a secret to a host that is not its own.
#![no_main]

use bridge_wire::egress::*;

libfuzzer_sys::fuzz_target!(|input: (&str, &str, &str, &str, u16, bool)| {
    let (entry, host, claim, header, port, secure) = input;
    let _ = (parse_protected(entry), decode_secrets(entry));
    for pattern in parse_hosts(entry).unwrap_or_default() {
        assert_eq!(pattern.to_string().parse(), Ok(pattern));
    }

    let egress =
        Egress::new(parse_hosts(entry).ok(), parse_protected("KEY=a.io").unwrap()).unwrap();
    let secret =
        Secret { name: "KEY".into(), placeholder: "stand-in".into(), value: "real".into() };
    let headers = vec![("host".into(), claim.into()), ("key".into(), format!("{header}stand-in"))];
    let outbound = Outbound { host: host.into(), port, secure, headers };
    match decide(&egress, &[secret], &outbound) {
        Verdict::Blocked { message } => assert!(message.bytes().all(|it| (32..127).contains(&it))),
        Verdict::Allowed { headers, .. } if headers != outbound.headers => {
            assert!(secure && canonical_host(host).as_deref() == Some("a.io"));
            assert!(claim.to_ascii_lowercase().starts_with("a.io"));
        }
        Verdict::Allowed { .. } => {}
    }
});
