//! Reads the entries of `allowedHosts` and `protectedVariables` as people type them.

use std::collections::BTreeSet;

use super::groups::{group_names, hosts_of};
use super::host::{address_of, split_port};
use super::messages::Asked;
use super::pattern::HostPattern;
use super::policy::{add_new, check_protected};
use crate::command::is_variable_name;

const LONGEST_ENTRY: usize = 64 << 10;
/// No top-level domain is longer.
const LONGEST_ENDING: usize = 24;
const FORM: &str = "NAME=HOST, as in ANTHROPIC_API_KEY=api.anthropic.com";

/// Hosts, patterns, URLs and groups, apart by commas, spaces or lines. An error names the bad one.
pub fn parse_hosts(entry: &str) -> Result<Vec<HostPattern>, String> {
    let mut hosts = Vec::new();
    for word in words(entry)? {
        let found = parse_word(word).map_err(|fault| format!("\"{}\" {fault}", shown(word)))?;
        add_new(&mut hosts, found);
    }
    Ok(hosts)
}

/// One or more of `NAME=HOST[,HOST]`. An error names the variable, and never what follows its `=`,
/// where people paste the key itself.
pub fn parse_protected(entry: &str) -> Result<Vec<(String, Vec<HostPattern>)>, String> {
    let mut variables: Vec<(String, Vec<HostPattern>)> = Vec::new();
    let mut words = words(entry)?.peekable();
    while let Some(word) = words.next() {
        let assignment = match words.next_if(|next| next.starts_with('=')) {
            Some(next) => Some((word, &next[1..])),
            None => word.split_once('=').filter(|(name, _)| !name.contains('/')),
        };
        let host = match assignment {
            Some((name, host)) if is_variable_name(name) && !looks_like_key(name) => {
                variables.push((name.to_owned(), Vec::new()));
                host
            }
            Some((name, _)) if variables.is_empty() => {
                return Err(format!("\"{}\" is not a variable's name; write {FORM}", shown(name)));
            }
            _ => word,
        };
        let Some((name, hosts)) = variables.last_mut() else {
            return Err(format!("\"{}\" names no hosts; write {FORM}", shown(word)));
        };
        if !host.is_empty() {
            let explain = |fault| {
                format!(
                    "what follows {name}= {fault}. List the hosts that may be sent its value, never the value itself"
                )
            };
            add_new(hosts, parse_word(host).map_err(explain)?);
        }
    }
    variables.iter().try_for_each(|(name, hosts)| check_protected(name, hosts))?;
    Ok(variables)
}

/// An `allowedHosts` list that allows just what was asked for.
pub fn suggest(asked: &[Asked]) -> Vec<String> {
    let entries = asked.iter().filter_map(|asked| entry_for(&asked.host, asked.port));
    BTreeSet::from_iter(entries).into_iter().collect()
}

/// The shortest entry that allows this host, and no other.
pub(super) fn entry_for(host: &str, port: u16) -> Option<String> {
    [host.to_owned(), format!("{host}:{port}")].into_iter().find(|entry| {
        matches!(parse_hosts(entry).as_deref(), Ok([only]) if only.covers(host, port))
            && !entry.contains('*')
    })
}

/// The quotes and brackets of a pasted JSON list are dropped.
fn words(entry: &str) -> Result<impl Iterator<Item = &str>, String> {
    if entry.len() > LONGEST_ENTRY {
        return Err(format!("an entry may have at most {LONGEST_ENTRY} bytes"));
    }
    let words = entry.split(|it: char| it.is_whitespace() || ",;\"'`\u{feff}".contains(it));
    Ok(words.filter(|word| !matches!(*word, "" | "[" | "]" | "[]")))
}

fn parse_word(word: &str) -> Result<Vec<HostPattern>, String> {
    if let Some(hosts) = hosts_of(word) {
        return hosts.map(|host| Ok(host.parse::<HostPattern>()?)).collect();
    }
    let (scheme, rest) = word.split_once("://").map_or((None, word), |(a, b)| (Some(a), b));
    let (authority, path) = rest.split_once(['/', '?', '#']).unwrap_or((rest, ""));
    let authority = authority.rsplit('@').next().unwrap_or(authority);
    let pattern: HostPattern = authority.parse()?;
    let host = pattern.host();
    let has_port = pattern.port().is_some();
    let is_address = address_of(host).is_some();
    let is_web = |it: &str| ["http", "https", "ws", "wss"].contains(&&*it.to_ascii_lowercase());
    if scheme.is_none() && is_address && path.parse::<u8>().is_ok() {
        return Err("is a range of addresses; list each address by itself".into());
    }
    if !has_port && scheme.is_some_and(|scheme| !is_web(scheme)) {
        return Err("is not a web address, so it needs its port, as in example.com:22".into());
    }
    // A mistyped group, or a key, would otherwise pass for the name of a machine.
    let is_one_word = !is_address && !host.contains('.') && !["*", "localhost"].contains(&host);
    let is_key = !is_address
        && (host.rsplit('.').next().is_some_and(|last| last.len() > LONGEST_ENDING)
            || authority.split('.').any(is_random));
    if is_key || (is_one_word && !has_port && scheme.is_none()) {
        let groups = group_names().join(", ");
        return Err(format!(
            "is neither a host, such as example.com or intranet:8080, nor one of the groups {groups}"
        ));
    }
    Ok(vec![pattern])
}

fn is_random(label: &str) -> bool {
    let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    label.len() >= 20 && kinds.iter().all(|kind| label.as_bytes().iter().any(kind))
}

fn looks_like_key(name: &str) -> bool {
    name.split('_').any(is_random)
}

/// As much of a bad entry as is safe to repeat: no user, password, path or key.
fn shown(word: &str) -> String {
    let rest = word.split_once("://").map_or(word, |(_, rest)| rest);
    let rest = rest.rsplit('@').next().unwrap_or(rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let (host, port) = split_port(authority);
    let is_key_part = |run: &str| {
        run.len() >= 20
            || (run.len() >= 8
                && run.bytes().any(|it| it.is_ascii_digit())
                && run.parse::<u32>().is_err())
    };
    let text = if authority.len() > 80
        || authority.split(|it: char| !it.is_alphanumeric()).any(is_key_part)
    {
        authority.chars().take(3).chain(['…']).collect()
    } else if port.is_some_and(|port| port.parse::<u32>().is_err())
        && (rest != word || !host.contains('.'))
    {
        format!("{host}:…")
    } else if authority.is_empty() {
        word.chars().take(8).collect()
    } else {
        authority.to_owned()
    };
    text.replace(char::is_control, "?")
}
