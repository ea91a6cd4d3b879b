//! The config's keys for disk, isolation and ports, and the keys that are nearly ones which restrict.

use bridge_wire::protocol::THIS_MACHINE;
use plugin::config::{Config, validate};
use plugin::manifest::manifest;
use plugin::wit::{LeaseRequest, requests::Spec, types::Isolation};
use serde_json::{Value, json};

fn text(mut keys: Value) -> String {
    keys["bridgeBaseUrl"] = "https://bridge.test".into();
    keys["bridgeAuthToken"] = "token".into();
    keys.to_string()
}

fn narrows(keys: Value, spec: Spec) -> bool {
    let mut config = Config::parse(&text(keys)).unwrap();
    config.narrow(&LeaseRequest { spec, ..LeaseRequest::default() }).is_ok()
}

#[test]
fn a_size_needs_a_unit_and_is_saved_in_the_largest_that_fits() {
    for (typed, saved) in [("1.5 GB", "1536M"), ("1024m", "1G"), ("2TiB", "2T")] {
        let config = Config::parse(&text(json!({ "maxDisk": typed }))).unwrap();
        assert_eq!(json!(config)["maxDisk"], saved);
    }
    for typed in [json!(20), json!("20"), json!("0G"), json!("-1G"), json!("1,5G"), json!("G")] {
        assert_eq!(validate(&text(json!({ "maxDisk": typed }))).errors[0].key, "maxDisk");
    }
}

#[test]
fn a_request_narrows_the_disk_and_the_isolation_and_never_widens_them() {
    let disk = |bytes| Spec { disk_bytes: Some(bytes), ..Spec::default() };
    assert!(narrows(json!({ "maxDisk": "1G" }), disk(1 << 30)));
    assert!(!narrows(json!({ "maxDisk": "1G" }), disk(2 << 30)));
    for (own, wanted, is_allowed) in [
        ("auto", Isolation::Landlock, true),
        ("none", Isolation::Bubblewrap, true),
        ("bubblewrap", Isolation::Bubblewrap, true),
        ("bubblewrap", Isolation::None, false),
    ] {
        let spec = Spec { isolation: Some(wanted), ..Spec::default() };
        assert_eq!(narrows(json!({ "isolation": own }), spec), is_allowed, "{own} {wanted:?}");
    }
}

#[test]
fn a_request_reaches_only_the_ports_that_the_config_leaves_open() {
    for (keys, is_allowed) in [
        (json!({}), true),
        (json!({ "reachPorts": "5432, 6379" }), true),
        (json!({ "allowedHosts": "npm localhost:5432" }), true),
        (json!({ "reachPorts": [6379] }), false),
        (json!({ "allowedHosts": "*" }), false),
        (json!({ "enableInternet": false }), false),
    ] {
        let spec = Spec { reach: vec![5432], ..Spec::default() };
        assert_eq!(narrows(keys.clone(), spec), is_allowed, "{keys}");
    }
}

#[test]
fn a_key_that_is_nearly_one_which_restricts_is_refused() {
    for (typo, meant) in [
        ("allowHosts", "allowedHosts"),
        ("allowed_hosts", "allowedHosts"),
        ("internet", "enableInternet"),
        ("disk", "maxDisk"),
    ] {
        let config = text(json!({ typo: false }));
        let validation = validate(&config);
        assert!(validation.errors[0].message.contains(meant), "{validation:?}");
        assert!(validation.warnings.is_empty() && Config::parse(&config).is_err(), "{typo}");
    }
    let others = json!({ "sleepAftr": 1, "provider": "x", "hostTools": true, "previewPorts": [80], "previewHostname": "a.test" });
    assert!(Config::parse(&text(others)).is_ok());
    assert!(Config::parse(&text(json!({ "allowHosts": "npm", "sandboxId": "a" }))).is_ok());
}

#[test]
fn this_machine_is_not_asked_where_its_bridge_is() {
    let driver = &manifest()["environmentDrivers"][1];
    assert_eq!(driver["driverKey"], THIS_MACHINE);
    let keys = &driver["configSchema"]["properties"];
    assert!(["isolation", "maxDisk", "reachPorts"].iter().all(|key| keys[key].is_object()));
    for word in ["bridgeBaseUrl", "secret-ref", "accessClientId", "sessionId", "\"required\""] {
        assert!(!driver.to_string().contains(word), "{word}");
    }
}
