//! Ready-made lists of hosts.

/// Each group's name and then its other names, and its hosts.
const GROUPS: &[(&str, &str)] = &[
    ("npm yarn pnpm", "registry.npmjs.org registry.yarnpkg.com"),
    ("pypi pip", "pypi.org files.pythonhosted.org"),
    ("crates.io crates cargo", "crates.io index.crates.io static.crates.io"),
    ("debian", "deb.debian.org security.debian.org"),
    ("ubuntu", "archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"),
    (
        "github",
        "github.com api.github.com codeload.github.com uploads.github.com *.githubusercontent.com",
    ),
    ("anthropic claude", "api.anthropic.com platform.claude.com"),
    ("openai", "api.openai.com auth.openai.com chatgpt.com"),
    (
        "gemini",
        "generativelanguage.googleapis.com oauth2.googleapis.com cloudcode-pa.googleapis.com",
    ),
    ("openrouter", "openrouter.ai"),
];
/// The groups that are made of others.
const UNIONS: &[(&str, &str)] =
    &[("apt", "debian ubuntu"), ("models model-apis", "anthropic openai gemini openrouter")];

pub fn group_names() -> Vec<&'static str> {
    GROUPS.iter().chain(UNIONS).filter_map(|(names, _)| names.split(' ').next()).collect()
}

pub(super) fn hosts_of(name: &str) -> Option<impl Iterator<Item = &'static str>> {
    let parts = find(UNIONS, name).unwrap_or(name).split(' ');
    let lists: Option<Vec<_>> = parts.map(|part| find(GROUPS, part)).collect();
    Some(lists?.into_iter().flat_map(|hosts| hosts.split(' ')))
}

fn find(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    let is_named = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    table.iter().find(|(names, _)| is_named(names)).map(|(_, members)| *members)
}
