//! The variables by which the host tells an agent about its run.

pub type Variables = Vec<(String, String)>;

pub const BRANDS: [&str; 2] = ["PAPERCLIP_", "EVERMORE_"];

/// The address in the sandbox at which the host serves its API to the agent, and the key for it.
#[derive(Clone)]
pub struct HostApi {
    pub url: String,
    pub key: String,
}

/// The host's variable of this name, under either of its brands.
pub fn of_host<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    let is_meant = |full: &str| BRANDS.iter().any(|brand| full.strip_prefix(brand) == Some(name));
    let found = variables.iter().find(|(full, value)| is_meant(full) && !value.is_empty());
    found.map(|(_, value)| value.as_str())
}
