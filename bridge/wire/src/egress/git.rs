//! Has git offer a protected variable as the password for that variable's own hosts.

use super::policy::Egress;

/// The variable that stands for git's `-c`. The host's launcher of git uses `GIT_CONFIG_COUNT`.
pub const GIT_SETTINGS: &str = "GIT_CONFIG_PARAMETERS";

/// The value of [`GIT_SETTINGS`], if any variable is protected. Neither a variable's name nor a
/// host has a character that needs quoting.
pub fn git_settings(egress: &Egress) -> Option<String> {
    // Git takes the first helper that answers.
    let is_for_git = |name: &str| name.contains("GIT") || name.starts_with("GH_");
    let variables = [true, false].into_iter().flat_map(|wanted| {
        egress.protected.iter().filter(move |(name, _)| is_for_git(name) == wanted)
    });
    let mut settings = Vec::new();
    for (name, hosts) in variables {
        let helper = format!(
            "!f() {{ test -z \"${name}\" || printf \"username=x-access-token\\npassword=%s\\n\" \"${name}\"; }}; f"
        );
        let setting = |host| format!("'credential.https://{host}.helper={helper}'");
        settings.extend(hosts.iter().map(setting));
    }
    (!settings.is_empty()).then(|| settings.join(" "))
}
