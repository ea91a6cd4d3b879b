//! Finding the values of protected variables in files, and their placeholders.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bridge_wire::egress::PLACEHOLDER_MARK;
use host_sandbox::{Mapping, dotenv};
use memchr::memmem;

use super::archive::{self, Member};

/// A shorter value is no key, and would be found in any text.
const SHORTEST: usize = 16;

/// A variable's name, and its value.
pub type Key = (String, String);

#[derive(Default)]
pub struct Keys {
    pub known: Vec<Key>,
    /// Each file of the sandbox that was sent with a placeholder, that placeholder, and its value.
    pub swapped: Vec<(PathBuf, String, String)>,
    /// False in a worker that has taken the run over, and so knows none of those.
    pub has_sent_files: bool,
}

pub fn learn(known: &mut Vec<Key>, names: &[String], variables: impl IntoIterator<Item = Key>) {
    for (name, value) in variables.into_iter().filter(|(name, _)| names.contains(name)) {
        let key = (name, value.trim().to_owned());
        let is_key = key.1.len() >= SHORTEST && !key.1.contains(char::is_control);
        if is_key && !key.1.contains(PLACEHOLDER_MARK) && !known.contains(&key) {
            known.push(key);
        }
    }
}

/// All the values that are known once this file has been read, and its members that have one.
pub fn search(
    mapping: &Mapping,
    names: &[String],
    mut keys: Vec<Key>,
) -> io::Result<(Vec<Key>, Vec<Member>)> {
    archive::members(&mapping.source, |member| {
        let name = member.path.file_name().or(mapping.target.file_name()).unwrap_or_default();
        learn(&mut keys, names, variables_in(&name.to_string_lossy(), &member.content));
        false
    })?;
    let has_key = |member: &mut Member| {
        keys.iter().any(|(_, value)| memmem::find(&member.content, value.as_bytes()).is_some())
    };
    let members = archive::members(&mapping.source, has_key)?;
    Ok((keys, members))
}

/// What a file of this name sets, if it is of a kind that people keep keys in.
fn variables_in(name: &str, content: &[u8]) -> Vec<Key> {
    let is_sample = [".example", ".sample", ".template"].iter().any(|it| name.ends_with(it));
    if name == "auth.json" {
        let object: serde_json::Map<_, _> = serde_json::from_slice(content).unwrap_or_default();
        object.into_iter().filter_map(|(name, it)| Some((name, it.as_str()?.into()))).collect()
    } else if (name.starts_with(".env") || name.ends_with(".env")) && !is_sample {
        // One line at a time, so that a line which can't be read hides no other.
        let mut variables = dotenv::Variables::new();
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
            _ = dotenv::parse(line, &mut variables, |_| false);
        }
        variables.into_iter().collect()
    } else {
        Vec::new()
    }
}

/// Says whether there was any.
pub fn replace(content: &mut Vec<u8>, old: &str, new: &str) -> bool {
    let places = Vec::from_iter(memmem::find_iter(content, old));
    let mut replaced = Vec::new();
    let mut rest = 0;
    for &place in &places {
        replaced.extend([&content[rest..place], new.as_bytes()].concat());
        rest = place + old.len();
    }
    content.splice(..rest, replaced);
    !places.is_empty()
}

/// The sandbox may have put a link anywhere on the way to the file.
pub fn put_back(root: &Path, below: &Path, placeholder: &str, value: &str) -> io::Result<()> {
    let file: PathBuf = root.canonicalize()?.join(below).components().collect();
    if !file.canonicalize().is_ok_and(|real| real == file) || !is_small_file(&file) {
        return Ok(());
    }
    let mut content = fs::read(&file)?;
    let permissions = file.metadata()?.permissions();
    if replace(&mut content, placeholder, value) {
        // A new file, since the old one may be read-only, or have a second name.
        fs::remove_file(&file)?;
        fs::write(&file, content)?;
        fs::set_permissions(&file, permissions)?;
    }
    Ok(())
}

pub fn refuse_placeholders(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| refuse_placeholders(&entry?.path()));
    }
    if is_small_file(path) && memmem::find(&fs::read(path)?, PLACEHOLDER_MARK.as_bytes()).is_some()
    {
        let name = path.file_name().unwrap_or_default().display();
        return Err(io::Error::other(format!(
            "{name} has a placeholder, whose value was lost when the plugin's worker was restarted"
        )));
    }
    Ok(())
}

fn is_small_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= archive::MOST_BYTES)
}
