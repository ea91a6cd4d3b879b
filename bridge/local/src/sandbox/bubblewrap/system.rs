//! The part of this machine that every sandbox under bubblewrap is shown.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, access};

/// Shown read-only, where they exist.
pub const SYSTEM: [&str; 13] = [
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/gnu/store",
    "/nix/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
    "/var/lib/ca-certificates",
];
/// What a sandbox needs of `/etc`, wherever its links lead. Other links are left dangling, since
/// some lead to secrets.
const NEEDED: [&str; 21] = [
    "bashrc",
    "ca-certificates/extracted",
    "gai.conf",
    "gitconfig",
    "group",
    "host.conf",
    "hosts",
    "localtime",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/ca-trust/extracted",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "profile",
    "protocols",
    "resolv.conf",
    "services",
    "ssh/ssh_config",
    "ssl/cert.pem",
    "ssl/certs",
];
/// The folders whose entries are needed too.
pub const NEEDED_ENTRIES: [&str; 3] = ["pki/tls/certs", "ssh/ssh_config.d", "ssl/certs"];
/// As in Linux.
const MOST_LINKS: u32 = 40;

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// The needed entries that may be links out of the system's folders. There are hundreds of
/// certificates, and most links are to a neighbour or into `/usr/share`.
pub fn entries_leading_out(etc: &Path) -> Vec<PathBuf> {
    let entries = NEEDED_ENTRIES.iter().flat_map(|it| fs::read_dir(etc.join(it))).flatten();
    let may_lead_out = |path: &PathBuf| {
        fs::read_link(path)
            .is_ok_and(|it| it.components().count() > 1 && !it.starts_with("/usr/share"))
    };
    entries.flatten().map(|entry| entry.path()).filter(may_lead_out).collect()
}

/// Some folders, and the needed files that their links lead out to.
pub struct Shown {
    folders: Vec<PathBuf>,
    /// Each such file, and the place at which a sandbox will look for it.
    pub linked: Vec<(PathBuf, PathBuf)>,
}

impl Shown {
    /// `entries` are the [`entries_leading_out`].
    pub fn new(folders: &[impl AsRef<Path>], etc: &Path, entries: Vec<PathBuf>) -> Self {
        let folders = folders.iter().map(|it| it.as_ref().into()).collect();
        let mut shown = Self { folders, linked: Vec::new() };
        let named = NEEDED.iter().chain(&NEEDED_ENTRIES).map(|it| etc.join(it));
        for path in named.chain(entries) {
            if let Some(place) = shown.place(&path).filter(|it| !shown.has(it) && is_public(&path))
            {
                shown.folders.push(place.clone());
                shown.linked.push((path, place));
            }
        }
        shown
    }

    fn has(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Where `path` leads in a sandbox, which has only the links in what it is shown.
    pub fn place(&self, path: &Path) -> Option<PathBuf> {
        let mut reached = PathBuf::new();
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            match parts.next() {
                None => return Some(reached),
                Some(Component::ParentDir) => _ = reached.pop(),
                Some(Component::CurDir) => {}
                Some(part) => reached.push(part),
            }
            rest = parts.as_path().into();
            if let Some(target) = self.has(&reached).then(|| fs::read_link(&reached).ok()).flatten()
            {
                links = Some(links + 1).filter(|links| *links <= MOST_LINKS)?;
                reached.pop();
                rest = target.join(rest);
            }
        }
    }
}

/// Whether every user of the machine may read it.
pub fn is_public(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| is_for_everyone(&it))
}

pub fn is_for_everyone(file: &fs::Metadata) -> bool {
    file.permissions().mode() & 0o004 != 0
}

/// Writes a file with the mode of a system file, whatever the umask.
pub fn write_public(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(path, content)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644))
}

/// What this user may read and others may not, such as `/etc/shadow` when the bridge is root.
pub fn find_secrets(folder: &Path, depth: u32, found: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        match entry.metadata().ok().filter(is_for_everyone) {
            Some(it) if it.is_dir() && depth > 1 => find_secrets(&entry.path(), depth - 1, found),
            Some(_) => {}
            None => {
                found.extend(Some(entry.path()).filter(|it| access(it, Access::READ_OK).is_ok()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_folders_that_others_may_not_read_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for (name, mode) in
            [("app/", 0o755), ("keys/", 0o700), ("app/token", 0o640), ("hosts", 0o644)]
        {
            if name.ends_with('/') {
                fs::create_dir(path(name))
            } else {
                fs::write(path(name), "")
            }
            .unwrap();
            fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        let mut found = Vec::new();
        find_secrets(folder.path(), 2, &mut found);
        found.sort();
        assert_eq!(found, [path("app/token"), path("keys")]);
    }

    #[test]
    fn a_needed_file_is_put_where_its_links_first_leave_what_is_shown() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for name in ["etc/ssl/certs", "store/etc", "run/real", "opt"] {
            fs::create_dir_all(path(name)).unwrap();
        }
        for name in ["run/real/resolv.conf", "opt/ca.pem", "opt/token", "store/etc/hosts"] {
            write_public(&path(name), b"").unwrap();
        }
        for (link, target) in [
            ("etc/static", path("store/etc")),
            ("etc/hosts", "static/hosts".into()),
            ("etc/resolv.conf", "./static/resolv.conf".into()),
            ("store/etc/resolv.conf", "../../run/alias/resolv.conf".into()),
            ("run/alias", "real".into()),
            ("etc/ssl/certs/ours.pem", path("opt/ca.pem")),
            ("etc/token", path("opt/token")),
            ("etc/services", "services".into()),
        ] {
            std::os::unix::fs::symlink(target, path(link)).unwrap();
        }
        let shown = Shown::new(
            &[path("etc"), path("store")],
            &path("etc"),
            entries_leading_out(&path("etc")),
        );
        let expected = [
            (path("etc/resolv.conf"), path("run/alias/resolv.conf")),
            (path("etc/ssl/certs/ours.pem"), path("opt/ca.pem")),
        ];
        assert_eq!(shown.linked, expected);
        assert_eq!(shown.place(&path("etc/hosts")), Some(path("store/etc/hosts")));
    }
}
