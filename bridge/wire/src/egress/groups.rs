//! Ready-made lists of hosts.

/// Each group's name and then its other names, and its hosts.
const GROUPS: &[(&str, &str)] = &[
    ("npm yarn pnpm", "registry.npmjs.org registry.yarnpkg.com"),
    ("pypi pip", "pypi.org files.pythonhosted.org"),
    ("crates.io crates cargo", "crates.io index.crates.io static.crates.io"),
    ("debian apt", "deb.debian.org security.debian.org"),
    (
        "github",
        "github.com api.github.com codeload.github.com uploads.github.com *.githubusercontent.com",
    ),
    ("anthropic claude", "api.anthropic.com"),
    ("openai", "api.openai.com"),
    ("gemini", "generativelanguage.googleapis.com"),
    ("openrouter", "openrouter.ai"),
    (
        "models model-apis",
        "api.anthropic.com api.openai.com generativelanguage.googleapis.com openrouter.ai",
    ),
];

pub fn group_names() -> Vec<&'static str> {
    GROUPS.iter().filter_map(|(names, _)| names.split(' ').next()).collect()
}

pub(super) fn hosts_of(name: &str) -> Option<impl Iterator<Item = &'static str>> {
    let is_named = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    GROUPS.iter().find(|(names, _)| is_named(names)).map(|(_, hosts)| hosts.split(' '))
}
