//! The few settings that git in a sandbox needs to agree with git here. Only what is listed goes,
//! since a config can name programs and hold credentials.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use host_runtime::Result;
use url::Url;

use super::program::{records, split};
use super::repository::{Repository, read_if_there};

/// A repository's config, from every file, in the order that git reads it.
pub struct Config(Vec<(Vec<u8>, Vec<u8>)>);

impl Config {
    pub async fn of(repository: &Repository) -> Result<Self> {
        let listing = repository.git(["config", "--list", "-z"]).output().await?;
        let entries = records(&listing, 0).map(|entry| match entry.contains(&b'\n') {
            true => split(entry, b'\n'),
            false => (entry, &b"true"[..]),
        });
        Ok(Self(entries.map(|(key, value)| (key.into(), value.into())).collect()))
    }

    /// The names of the filters, such as `lfs`, that change a file on its way into the index.
    pub fn filters(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter_map(|(key, _)| match parts(key) {
            (b"filter", name, b"clean" | b"process") => Some(name),
            _ => None,
        })
    }

    /// What a sandbox gets: a line with a key, then a line with its value, and so on.
    pub async fn portable(&self, repository: &Repository, branch: &[u8]) -> Result<Vec<u8>> {
        let branch = branch.strip_prefix(b"refs/heads/");
        let mut settings = identity(repository).await;
        for (key, value) in &self.0 {
            let (section, name, variable) = parts(key);
            let value = match (section, variable) {
                // A URL can stand where a remote's name does.
                (b"remote", _) if name.contains(&b':') => continue,
                (b"branch", b"remote") if value.contains(&b':') => continue,
                (b"branch", b"remote" | b"merge") if Some(name) == branch => Some(value.clone()),
                (b"remote", b"url") => {
                    let expand = repository.git(["ls-remote", "--get-url", "--"]);
                    without_credentials(&expand.args([OsStr::from_bytes(name)]).line().await?)
                }
                (b"submodule", b"url") => without_credentials(value),
                (b"core", b"abbrev" | b"autocrlf" | b"eol" | b"filemode" | b"symlinks")
                | (b"core", b"sparsecheckout" | b"sparsecheckoutcone")
                | (b"remote", b"fetch" | b"promisor" | b"partialclonefilter")
                | (b"submodule", b"active" | b"ignore") => Some(value.clone()),
                _ => continue,
            };
            if variable != b"fetch" && key != b"submodule.active" {
                settings.retain(|(earlier, _)| earlier != key);
            }
            let value = value.filter(|value| !value.contains(&b'\n'));
            settings.extend(value.map(|value| (key.clone(), value)));
        }
        let lines = settings.iter().map(|(key, value)| [key, &b"\n"[..], value, b"\n"].concat());
        Ok(lines.flatten().collect())
    }
}

/// A key's section, subsection and variable.
fn parts(key: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let (section, rest) = split(key, b'.');
    match rest.iter().rposition(|&byte| byte == b'.') {
        Some(dot) => (section, &rest[..dot], &rest[dot + 1..]),
        None => (section, b"", rest),
    }
}

/// Whom a commit made here would name. Where git can't tell, it is no different in the sandbox.
async fn identity(repository: &Repository) -> Vec<(Vec<u8>, Vec<u8>)> {
    let Ok(author) = repository.git(["var", "GIT_AUTHOR_IDENT"]).line().await else {
        return Vec::new();
    };
    let (name, rest) = split(&author, b'<');
    let email = split(rest, b'>').0;
    vec![(b"user.name".into(), name.trim_ascii().into()), (b"user.email".into(), email.into())]
}

/// The user's own rules for every repository: the file that `key` names, or else git's `default`.
pub async fn user_rules(repository: &Repository, key: &str, default: &str) -> Result<Vec<u8>> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let file = match repository.git(["config", "--path", key]).optional().await? {
        Some(path) if path.is_empty() => None,
        Some(path) => Some(repository.top().join(OsStr::from_bytes(&path))),
        None => variable("XDG_CONFIG_HOME")
            .or_else(|| Some(variable("HOME")?.join(".config")))
            .map(|folder| folder.join(Path::new("git").join(default))),
    };
    file.map_or(Ok(Vec::new()), |file| read_if_there(&file))
}

/// None for a path on this machine, a remote helper's address, and wherever it is unclear which
/// part is the secret.
fn without_credentials(address: &[u8]) -> Option<Vec<u8>> {
    let address = str::from_utf8(address).ok()?;
    let Some((_, rest)) = address.split_once("://") else {
        // As for scp: `git@example.com:path`.
        let (host, path) = address.split_once(':')?;
        let is_plain = !host.contains('/') && !path.starts_with(':') && !path.contains('@');
        return is_plain.then(|| address.into());
    };
    if rest.find(['/', '\\', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
        return None;
    }
    let mut url = Url::parse(address).ok()?;
    match url.scheme() {
        "ssh" => {}
        // A token is often given as the user.
        "https" | "http" | "git" => url.set_username("").ok()?,
        _ => return None,
    }
    url.set_password(None).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(String::from(url).into())
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn an_address_loses_its_credentials_or_is_left_out() {
        for (address, expected) in [
            ("https://example.com/a/b.git", Some("https://example.com/a/b.git")),
            ("https://me:SECRET@example.com:8443/b", Some("https://example.com:8443/b")),
            ("HTTPS://SECRET@example.com/b", Some("https://example.com/b")),
            ("https://me@work:SEC@RET@example.com/b", Some("https://example.com/b")),
            ("https://example.com/b?token=SECRET#SECRET", Some("https://example.com/b")),
            ("ssh://git:SECRET@example.com/b", Some("ssh://git@example.com/b")),
            ("git@example.com:a/b.git", Some("git@example.com:a/b.git")),
            ("https://SEC/RET@example.com/b", None),
            ("https://SEC#RET@example.com/b", None),
            ("me:SECRET@example.com:b", None),
            ("ext::ssh -i SECRET example.com", None),
            ("helper::https://SECRET@example.com/b", None),
            ("file:///home/me/b", None),
            ("../a:b", None),
            ("/home/me/b", None),
        ] {
            let cleaned = without_credentials(address.as_bytes());
            assert_eq!(cleaned.as_deref(), expected.map(str::as_bytes), "{address}");
        }
    }
}
