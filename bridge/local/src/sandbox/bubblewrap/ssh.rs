//! The files that ssh's system-wide config includes.
//!
//! ssh refuses one that belongs neither to root nor to its user, and in an ordinary user's namespace
//! root's files belong to nobody. So a sandbox is shown copies, which are its own.

use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::system::is_public;

/// Each file that the `ssh_config` in `folder` includes, at any depth, with its content.
pub fn included_files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut found: Vec<(PathBuf, _)> = Vec::new();
    let mut waiting = includes(folder, &fs::read(folder.join("ssh_config")).unwrap_or_default());
    while let Some(path) = waiting.pop() {
        if path.is_file()
            && is_public(&path)
            && found.iter().all(|(known, _)| *known != path)
            && let Ok(content) = fs::read(&path)
        {
            waiting.extend(includes(folder, &content));
            found.push((path, content));
        }
    }
    found
}

fn includes(folder: &Path, config: &[u8]) -> Vec<PathBuf> {
    let config = String::from_utf8_lossy(config);
    let patterns = config.lines().flat_map(|line| {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        let is_include = words.next().is_some_and(|word| word.eq_ignore_ascii_case("include"));
        words.take_while(move |word| is_include && !word.starts_with('#'))
    });
    patterns.filter_map(|pattern| matches(&folder.join(pattern))).flatten().collect()
}

/// The files that match a path whose last part may be a pattern.
fn matches(pattern: &Path) -> Option<Vec<PathBuf>> {
    let name = Glob::new(pattern.file_name()?.to_str()?).ok()?;
    let entries: Vec<_> = fs::read_dir(pattern.parent()?).ok()?.flatten().collect();
    // The folder is most often empty, and compiling a pattern takes longer than listing it.
    let name = entries.first().map(|_| name.compile_matcher())?;
    Some(entries.iter().filter(|it| name.is_match(it.file_name())).map(|it| it.path()).collect())
}
