//! Pieces of the messages about git, and of the commands in them that a person may paste.

use std::path::Path;

/// Whether a shell takes it as one word, just as it is.
pub fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./@_".contains(c))
}

pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if is_plain(&text) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// How to call git, from the current folder, for the repository at `top`.
pub fn git_in(top: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    match top.strip_prefix(&here).unwrap_or(top) {
        path if path.as_os_str().is_empty() => "git".into(),
        path => format!("git -C {}", quoted(path)),
    }
}

/// ` in PATH` for a submodule, and nothing for the top repository.
pub fn in_submodule(path: &Path) -> String {
    if path.as_os_str().is_empty() { String::new() } else { format!(" in {}", quoted(path)) }
}
