//! What to do on this distribution when bubblewrap can't be used. Each text ends a sentence.

use std::fs;

/// Words of `/etc/os-release`, and the command that installs a package there.
const INSTALLERS: [(&str, &str); 6] = [
    ("debian", "apt install"),
    ("ubuntu", "apt install"),
    ("suse", "zypper install"),
    ("fedora", "dnf install"),
    ("arch", "pacman -S"),
    ("alpine", "apk add"),
];

pub fn for_missing() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let is_like = |name| release.lines().any(|it| it.starts_with("ID") && it.contains(name));
    let how = match INSTALLERS.into_iter().find(|(name, _)| is_like(*name)) {
        Some((_, installer)) => format!("with `{installer} bubblewrap`"),
        None => "from your distribution or from conda-forge".into(),
    };
    format!("bubblewrap is not installed; get it {how}")
}

pub fn for_forbidden(problem: &str) -> String {
    let is = |setting: &str, value| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|it| it.trim() == value)
    };
    let how = if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "with an AppArmor profile that gives bwrap `userns,`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "with `sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("user/max_user_namespaces", "0") {
        "with `sysctl user.max_user_namespaces=15000`"
    } else {
        "which containers often forbid"
    };
    format!("bubblewrap does not work here ({problem}); allow unprivileged user namespaces, {how}")
}
