//! Which certificates the gateway takes from a host that has a secret, on a made-up machine.

use crate::internet::{WEB, with};

#[test]
fn a_host_that_is_not_verified_is_sent_no_request() {
    let script = r#"
        echo '203.0.113.1 misnamed.test' >> /etc/hosts
        ask() { user hh run --secret TOKEN=$1 -- sh -c 'curl -sk -w "%{http_code}\n" -H "X-Key: $TOKEN" $0' https://$1/who; }
        ask misnamed.test; ask 203.0.113.1
        unset SSL_CERT_FILE; ask server.test
        cat heard
    "#;
    let Some(seen) = with(&["curl"], &[WEB, script]) else { return };
    let lines = Vec::from_iter(seen.lines());
    let [by_name, "502", by_address, "502", by_issuer, "502"] = lines[..] else { panic!("{seen}") };
    assert!(by_name.contains(r#"not valid for name "misnamed.test""#), "{by_name}");
    assert!(by_address.contains(r#"not valid for name "203.0.113.1""#), "{by_address}");
    assert!(by_issuer.contains("unknown authority; start the bridge with SSL_CERT_FILE"), "{seen}");
}

#[test]
fn an_authority_of_the_machines_is_trusted_by_the_gateway_and_by_a_sandbox_with_a_list() {
    let script = r#"
        unset SSL_CERT_FILE; mkdir folder; cp authority.crt folder; openssl rehash folder
        ask() { user hh run "$@" -- sh -c "$who" - https://server.test; }
        both() { ask --secret TOKEN=server.test; ask --allow-host server.test; }
        SSL_CERT_FILE=authority.crt both
        NODE_EXTRA_CA_CERTS=/run/authority.crt both
        SSL_CERT_DIR=/run/folder both
        cp --remove-destination authority.crt /etc/ssl/certs/ca-certificates.crt; both
    "#;
    let Some(seen) = with(&["curl"], &[WEB, script]) else { return };
    let expected = ["real", "other", "real", "other", "real", "other", "real", "other"];
    assert_eq!(Vec::from_iter(seen.split_whitespace()), expected);
}
