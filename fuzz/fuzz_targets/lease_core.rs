//! A bridge's routes, and the records that it stores.
#![no_main]

use bridge_leases::routes::{self, Head, Route};
use bridge_leases::{Event, Ledger, Machine, cloudflare};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let policy = cloudflare::policy(&Default::default());
    if let Ok(ledger) = Ledger::decode(data, &policy) {
        assert_eq!(Ledger::decode(ledger.encode().as_bytes(), &policy), Ok(ledger));
    }
    let text = String::from_utf8_lossy(data);
    let mut parts = text.splitn(4, ' ');
    let [method, path, query, body] = [(); 4].map(|()| parts.next().unwrap_or_default());
    routes::visit(path, vec![(method.into(), body.into())]);
    routes::visit(path, vec![(bridge_wire::ingress::HEADER.into(), body.into())]);
    for prefix in [bridge_wire::PREFIX, bridge_wire::PREFIX_V1] {
        let path = format!("{prefix}/{path}");
        let head = Head {
            method: method.into(),
            path,
            query: query.into(),
            random: [0; 16],
            secrets: Some(body.into()),
        };
        if let Route::Lease { id, request } = routes::route(&head, Some(body.as_bytes())) {
            let mut machine = Machine::new(id, policy.clone(), Ledger::default(), Some(body));
            assert!(!machine.step(Event::Request { ticket: 0, request }, 1).effects.is_empty());
        }
    }
});
