//! The tools that read, write and list files. Every path is the sandbox's, and none this machine's.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use host_sandbox::Sandbox;
use host_sandbox::words::refusal;
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::SHOWN_BYTES;
use crate::tool::{Call, Effect, Tool};
use crate::{script, text};

/// As base64 it is then under the 5 MB that models take.
const MOST_IMAGE_BYTES: usize = 3 << 20;
const MOST_EDITED_BYTES: usize = 8 << 20;

/// Reads a text file in the sandbox, with each line's number and a tab before it. A PNG, JPEG, GIF
/// or WebP file comes as an image.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadFile {
    /// Absolute, or from the workspace.
    path: String,
    /// The first line to read, counted from 1.
    first_line: Option<u32>,
    /// How many lines to read; as many as fit if left out.
    lines: Option<u32>,
}

/// Writes a text file in the sandbox, in place of any that is there, and makes its folders. Use
/// `edit` to change a part of one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    /// Absolute, or from the workspace.
    path: String,
    content: String,
}

/// Replaces a piece of a text file in the sandbox. The file keeps its encoding and its line ends.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Edit {
    /// Absolute, or from the workspace.
    path: String,
    /// The exact text, without the lines' numbers. It must be in the file once and only once.
    old_text: String,
    new_text: String,
}

/// Lists a folder in the sandbox. It does not look inside `.git` or `node_modules`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    /// Absolute, or from the workspace; the workspace if left out.
    path: Option<String>,
    /// How many levels to list; 2 if left out.
    depth: Option<u8>,
}

/// The kinds of image that models take, by their first bytes.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

async fn whole(sandbox: &Sandbox, path: &str, most: usize, hint: &str) -> Result<Vec<u8>> {
    let bytes = script::read(sandbox, path, 1, most).await?;
    match bytes.len() > most {
        true => {
            Err(refusal(format!("{path} is over {} MiB, which is the limit", most >> 20), hint))
        }
        false => Ok(bytes),
    }
}

fn require_text(path: &str, bytes: &[u8]) -> Result<()> {
    if !bytes.contains(&0) {
        return Ok(());
    }
    Err(refusal(format!("{path} is not text, or is UTF-16"), "work on it with `run`, or `pull` it"))
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let Self { path, first_line, lines } = self;
        let sandbox = call.sandbox().await?;
        drop(call.files_as_they_are(&sandbox).await);
        let first = first_line.unwrap_or(1).max(1).into();
        // Enough to tell that a line is too long, whichever end it has.
        let bytes = script::read(&sandbox, &path, first, SHOWN_BYTES + 2).await?;
        if let Some(kind) = image_type(&bytes).filter(|_| first == 1) {
            let hint = "make a smaller copy with `run`, and read that";
            let image = whole(&sandbox, &path, MOST_IMAGE_BYTES, hint).await?;
            call.attach(ContentBlock::image(BASE64_STANDARD.encode(&image), kind));
            return Ok(format!("{path} is an image of {} bytes", image.len()));
        }
        require_text(&path, &bytes)?;
        let lines = lines.filter(|lines| *lines > 0).map_or(usize::MAX, |lines| lines as usize);
        Ok(match first {
            1 if bytes.is_empty() => "[the file is empty]".into(),
            _ if bytes.is_empty() => format!("[the file ends before line {first}]"),
            _ => text::numbered(&bytes, first, lines),
        })
    }
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let Self { path, content } = self;
        let sandbox = call.sandbox().await?;
        let _turn = call.files_as_they_are(&sandbox).await;
        let size = content.len();
        let written = script::write(&sandbox, &path, content.into()).await;
        written.with_context(|| format!("{path:.200} was not written"))?;
        Ok(format!("wrote {size} bytes to {path}"))
    }
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let Self { path, old_text, new_text } = self;
        if old_text.is_empty() {
            let hint = "give the text to replace, or make a new file with `write_file`";
            return Err(refusal("oldText is empty", hint));
        }
        let sandbox = call.sandbox().await?;
        let _turn = call.files_as_they_are(&sandbox).await;
        let before = whole(&sandbox, &path, MOST_EDITED_BYTES, "change it with `run`").await?;
        require_text(&path, &before)?;
        let unchanged = || format!("{path} was not changed");
        let edited = text::replace_once(&before, &old_text, &new_text).with_context(unchanged)?;
        script::write(&sandbox, &path, edited.bytes).await.with_context(unchanged)?;
        let encoding = if edited.is_latin1 { ", as Latin-1, since it is not UTF-8" } else { "" };
        Ok(format!("edited {path} at line {}{encoding}", edited.line))
    }
}

impl Tool for ListFiles {
    const NAME: &str = "list_files";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let path = self.path.unwrap_or_default();
        let sandbox = call.sandbox().await?;
        let listed = script::list(&sandbox, &path, self.depth.unwrap_or(2)).await?;
        if listed.is_empty() {
            Ok("the folder is empty".into())
        } else {
            call.jobs.shorten(&listed)
        }
    }
}
