//! Metadata that is read survives being stored again, and any name gives a valid lease id.
#![no_main]

use bridge_wire::ids::LeaseId;
use plugin::types::lease::Lease;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let generation = "0".repeat(32);
    let ours = format!(
        r#"{{"bridgeLease":{{"format":1,"reusable":true,"generation":"{generation}",{text}}}}}"#
    );
    for lease in [text, &ours].into_iter().flat_map(|metadata| Lease::from_stored("pc", metadata)) {
        assert_eq!(Lease::from_stored("pc", &lease.metadata()), Ok(lease));
    }

    let (one, other) = text.split_once('=').unwrap_or((text, ""));
    for normalize in [false, true] {
        let id = |environment| LeaseId::reusable(environment, None, None, normalize);
        assert_eq!(id(one) == id(other), one == other);
        let narrowed = LeaseId::reusable(one, Some(other), None, normalize);
        for id in [id(one), narrowed, LeaseId::for_run(text, [0; 4], normalize)] {
            assert!(id.as_str().len() <= 63 && id.as_str().parse::<LeaseId>().is_ok(), "{id}");
        }
    }
});
