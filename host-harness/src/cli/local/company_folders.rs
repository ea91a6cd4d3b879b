//! Where each company's bridge keeps its state.

use std::path::{Path, PathBuf};

/// In the state folder.
const COMPANIES: &str = "companies";
/// No company's folder has a dot in its name.
const NO_COMPANY: &str = "no.company";

pub fn folder_of(state: &Path, company: Option<&str>) -> PathBuf {
    state.join(COMPANIES).join(folder_name(company))
}

/// The folder in which the bridge of `state` keeps its certificate. The companies' bridges share one,
/// since a host is told of a single file to trust, and only as it starts.
pub fn shared_by(state: &Path) -> &Path {
    let companies = state.parent().filter(|folder| folder.ends_with(COMPANIES));
    companies.and_then(Path::parent).unwrap_or(state)
}

/// No two ids have the same one, and none leads out of its folder.
fn folder_name(company: Option<&str>) -> String {
    let Some(id) = company.filter(|id| !id.is_empty()) else { return NO_COMPANY.into() };
    let safe = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'-' {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02x}"),
    };
    id.bytes().map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_company_has_a_folder_of_its_own_whatever_its_id() {
        let ids = [Some("acme-1"), Some("../a"), Some("_2e"), Some("."), Some(""), None];
        let names = ["acme-1", "_2e_2e_2fa", "_5f2e", "_2e", NO_COMPANY, NO_COMPANY];
        assert_eq!(ids.map(folder_name), names);
    }
}
