//! Whether one list of hosts lies within another.

use super::host::{address_of, is_private};
use super::pattern::HostPattern;

/// The first of `wanted` that allows something which `most` does not.
pub fn first_beyond<'a>(
    wanted: &'a [HostPattern],
    most: &[HostPattern],
) -> Option<&'a HostPattern> {
    wanted.iter().find(|pattern| !is_within(pattern, most))
}

/// Whether each list allows all that the other does.
pub fn are_alike(one: &[HostPattern], other: &[HostPattern]) -> bool {
    first_beyond(one, other).or(first_beyond(other, one)).is_none()
}

fn is_within(pattern: &HostPattern, most: &[HostPattern]) -> bool {
    let host = pattern.host();
    // Only its own entry opens a private address, so a wildcard does not stand for one that may be.
    let may_be_local = address_of(host).is_some_and(is_private)
        || host != "*" && !host.contains('.')
        || host.ends_with(".localhost");
    most.iter().any(|it| it.includes(pattern) && (!may_be_local || it.host() == host))
}

#[cfg(test)]
mod tests {
    use crate::egress::parse_hosts;

    use super::*;

    #[test]
    fn a_list_is_within_another_only_if_it_allows_nothing_more() {
        for (wanted, most, within) in [
            ("a.example.com *.b.example.com npm *:22 *", "*", true),
            ("a.example.com:443 *.b.example.com *.example.com", "*.example.com", true),
            ("localhost:8080", "localhost:8080", true),
            ("example.com", "*.example.com", false),
            ("badexample.com", "*.example.com", false),
            ("*.example.com", "a.example.com", false),
            ("example.com:22", "example.com", false),
            ("example.com", "example.com:443", false),
            ("*", "*:80 *:443", false),
            ("localhost:8080", "*", false),
            ("127.0.0.1:8080", "*", false),
            ("example.com", "", false),
        ] {
            let [narrow, wide] = [wanted, most].map(|list| parse_hosts(list).unwrap());
            assert_eq!(first_beyond(&narrow, &wide).is_none(), within, "{wanted} in {most}");
        }
    }
}
