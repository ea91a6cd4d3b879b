//! Whatever a sandbox sends its gateway, as a frame or as a DNS query, what is read is part of it.
#![no_main]
#![allow(dead_code)]

// By path, since the crate keeps them to itself.
#[path = "../../bridge/egress/src/packets.rs"]
mod packets;
#[path = "../../bridge/egress/src/question.rs"]
mod question;

use packets::{Arrival, HEAD_BYTES};
use simple_dns::Packet;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match packets::read(input) {
        Some(Arrival::Segment { packet, .. }) => assert_eq!(packet, &input[HEAD_BYTES..]),
        Some(Arrival::Datagrams { payloads, .. }) => {
            let joined = payloads.concat();
            assert!(!payloads.is_empty());
            assert!(joined.is_empty() || input.windows(joined.len()).any(|it| it == joined));
        }
        None => {}
    }

    if let Some(query) = question::read(input) {
        let mut again = Packet::new_query(query.id);
        again.questions.push(query.question);
        let again = again.build_bytes_vec_compressed().unwrap();
        assert!(again[..2] == input[..2] && input[12..].starts_with(&again[12..]));
    }
});
