//! Both bridges' one decision about outbound traffic.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::entries::entry_for;
use super::host::{address_of, canonical_host, is_loopback, split_port};
use super::messages::{Outbound, Verdict};
use super::pattern::HostPattern;
use super::policy::Egress;
use super::secrets::{PLACEHOLDER_MARK, Secret};

/// How long a header may be once its secrets are in it.
const LONGEST_HEADER: usize = 64 << 10;

/// Whether a connection or request may go, and with which headers. A refusal is one line of ASCII.
pub fn decide(egress: &Egress, secrets: &[Secret], outbound: &Outbound) -> Verdict {
    allow(egress, secrets, outbound).unwrap_or_else(|message| Verdict::Blocked { message })
}

/// The refusal of a host that leads to a private address.
pub fn private_refusal(host: &str, port: u16) -> String {
    refusal(host, port, "leads to a loopback or private address, and is not listed by its own name")
}

fn refusal(host: &str, port: u16, why: &str) -> String {
    let entry = entry_for(host, port).unwrap_or_else(|| format!("{host}:{port}"));
    format!(
        "Blocked by the sandbox: {entry} {why}. To allow it, add it to allowedHosts or --allow-host, or run outside the sandbox: host-harness lease network ID --allow {entry}"
    )
}

fn allow(egress: &Egress, secrets: &[Secret], outbound: &Outbound) -> Result<Verdict, String> {
    let port = outbound.port;
    let host = canonical_host(&outbound.host).ok_or(
        "Blocked by the sandbox: that is neither a host name nor an address in its usual form",
    )?;
    let covers = |pattern: &HostPattern| pattern.covers(&host, port);
    if !egress.allowed_hosts.iter().any(covers) {
        return Err(refusal(&host, port, "is not among its allowed hosts"));
    }
    let mut listed = egress.allowed_hosts.iter().chain(egress.protected.values().flatten());
    let may_be_private = listed.any(|pattern| pattern.host() == host && covers(pattern));
    let is_barred = is_loopback(&host) || address_of(&host).is_some_and(|it| !egress.admits(it));
    if is_barred && !may_be_private {
        return Err(private_refusal(&host, port));
    }

    let mut headers = outbound.headers.clone();
    let is_host = |name: &str| name.eq_ignore_ascii_case("host");
    let mut claims = headers.iter().filter(|(name, _)| is_host(name)).peekable();
    let has_claim = claims.peek().is_some();
    if !claims.all(|(_, claim)| agrees(claim, &host, port)) {
        return Err(format!(
            "Blocked by the sandbox: this request goes to {host}:{port}, but its Host header names another host"
        ));
    }
    if outbound.secure && has_claim {
        let is_for_host = |secret: &&Secret| {
            egress.protected.get(&secret.name).is_some_and(|hosts| hosts.iter().any(covers))
        };
        // A vault may have one value under a placeholder with its public prefix and one without.
        let begins_bare = |secret: &Secret| secret.placeholder.starts_with(PLACEHOLDER_MARK);
        let with = |bare| secrets.iter().filter(move |secret| begins_bare(secret) == bare);
        for secret in with(false).chain(with(true)).filter(is_for_host) {
            for (_, value) in headers.iter_mut().filter(|(name, _)| !is_host(name)) {
                put_in(secret, value)?;
            }
        }
    }
    let decrypts = egress.protected.values().flatten().any(covers);
    Ok(Verdict::Allowed { headers, decrypts, may_be_private })
}

fn agrees(claim: &str, host: &str, port: u16) -> bool {
    let (claimed, claimed_port) = split_port(claim);
    canonical_host(claimed).is_some_and(|claimed| claimed == host)
        && claimed_port.is_none_or(|claimed| claimed.parse() == Ok(port))
}

fn put_in(secret: &Secret, header: &mut String) -> Result<(), String> {
    if let Some(swapped) = swap(secret, header)? {
        *header = swapped;
    } else if let Some(credentials) = basic_credentials(header)
        && let Some(swapped) = swap(secret, &credentials)?
    {
        *header = format!("Basic {}", STANDARD.encode(swapped));
    }
    Ok(())
}

fn basic_credentials(header: &str) -> Option<String> {
    let (_, encoded) = header.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?).ok()
}

fn swap(secret: &Secret, text: &str) -> Result<Option<String>, String> {
    let placeholder = secret.placeholder.as_str();
    let value = secret.trimmed();
    let count = if placeholder.is_empty() { 0 } else { text.matches(placeholder).count() };
    if count == 0 {
        return Ok(None);
    }
    if value.contains(char::is_control) || text.len() + count * value.len() > LONGEST_HEADER {
        return Err(format!(
            "Blocked by the sandbox: the value of {} has a line break, or would make a header too long",
            secret.name
        ));
    }
    Ok(Some(text.replace(placeholder, value)))
}
