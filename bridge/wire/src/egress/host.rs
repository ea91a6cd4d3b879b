//! Host names and addresses: their one spelling, and which addresses are not on the internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// A host in lower case and with no final dot, or an IPv6 address in brackets. None for what is not
/// a host, and for spellings of an address such as `0x7f.1`, on which resolvers disagree.
pub fn canonical_host(host: &str) -> Option<String> {
    if host.contains(':') {
        let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
        return Some(format!("[{}]", bare.parse::<Ipv6Addr>().ok()?));
    }
    let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'-' | b'_'))
    };
    let last = host.rsplit('.').next()?;
    let is_valid = if last.starts_with("0x") || last.bytes().all(|it| it.is_ascii_digit()) {
        host.parse::<Ipv4Addr>().is_ok()
    } else {
        host.len() <= 253 && host.split('.').all(is_label)
    };
    is_valid.then_some(host)
}

/// The address that a [canonical host](canonical_host) spells, unless it is a name.
pub fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether a [canonical host](canonical_host) always means the machine that it is used on.
pub fn is_loopback(host: &str) -> bool {
    host.rsplit('.').next() == Some("localhost")
        || address_of(host).is_some_and(|address| address.is_loopback())
}

/// Splits `host` or `host:port`. An IPv6 address has a port only after its brackets.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (text, None),
    }
}

/// Whether an address leads to this machine, to a private network, or anywhere but the internet.
pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [168, 63, 129, 16]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0, _]
                | [192, 168, ..]
                | [198, 18..=19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address, which is where a connection ends up.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// Whether an address is one that hosts of a local network have. Those at which clouds serve a
/// machine its credentials are not, even where they are in such a range.
pub fn is_local_network(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => match address.octets() {
            [100, 100, 100, 200] => false,
            [100, 64..=127, ..] | [198, 18..=19, ..] => true,
            _ => address.is_private(),
        },
        IpAddr::V6(address) => {
            address.is_unique_local() && !matches!(address.segments(), [0xfd00, 0xec2, ..])
        }
    }
}
