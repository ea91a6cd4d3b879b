//! Keeping protected values out of the files that the host sends, and their placeholders out of the
//! operator's files when those come back.
//!
//! The host sends its files before the command that has the agent's variables. So a value is known
//! from an earlier command, or from a file that gives it by name, as Codex's `auth.json` does.

use std::io;
use std::path::{Path, PathBuf};

use host_sandbox::{Command, Error, Mapping, MappingKind, Result};
use tempfile::TempPath;

use super::archive::{self, Member};
use super::blocking;
use super::forms::{HISTORY_ARCHIVE, WORKSPACE_ARCHIVE, is_of_runner_session};
use super::keys::{learn, put_back, refuse_placeholders, replace, search};
use super::run::Run;

impl Run {
    pub(super) async fn notice_keys(&self, command: &Command) -> Result<()> {
        if !command.env.is_empty() {
            let names = &self.terms().await?.protected;
            learn(&mut self.notes().keys.known, names, command.env.iter().cloned());
        }
        Ok(())
    }

    /// Points each mapping whose file has a protected value at a copy that has its placeholder. The
    /// copies last as long as the result.
    pub async fn protect_files(&self, mappings: &mut [Mapping]) -> Result<Vec<TempPath>> {
        let names = &self.terms().await?.protected;
        let mut copies = Vec::new();
        self.notes().keys.has_sent_files = true;
        for mapping in mappings.iter_mut().filter(|_| !names.is_empty()) {
            // To change the files of the project's commits here would be to change the project.
            if mapping.kind == MappingKind::File && !mapping.target.ends_with(HISTORY_ARCHIVE) {
                copies.extend(self.protect_file(mapping, names).await?);
            }
        }
        Ok(copies)
    }

    async fn protect_file(
        &self,
        mapping: &mut Mapping,
        names: &[String],
    ) -> Result<Option<TempPath>> {
        let searched = mapping.clone();
        let names = names.to_vec();
        let known = self.notes().keys.known.clone();
        let (keys, mut members) = on_files(move || search(&searched, &names, known)).await?;
        if members.is_empty() {
            return Ok(None);
        }
        let placeholders = self.environment.protect(&self.lease, &keys).await?;
        for member in &mut members {
            for ((_, value), placeholder) in keys.iter().zip(&placeholders) {
                if replace(&mut member.content, value, placeholder) {
                    let path = self.place_of(mapping, member);
                    let swap = path.map(|path| (path, placeholder.clone(), value.clone()));
                    self.notes().keys.swapped.extend(swap);
                }
            }
        }
        let source = mapping.source.clone();
        let (copy, mode) = on_files(move || {
            let copy = tempfile::NamedTempFile::new()?;
            archive::rewrite(&source, &members, copy.as_file())?;
            let mode = std::os::unix::fs::MetadataExt::mode(&source.metadata()?);
            Ok((copy.into_temp_path(), mode & 0o777))
        })
        .await?;
        mapping.source = copy.to_path_buf();
        mapping.mode.get_or_insert(mode);
        Ok(Some(copy))
    }

    /// Where a file will be in the sandbox. None for the host's own, which it copies back by other
    /// means, and never over an API key.
    fn place_of(&self, mapping: &Mapping, member: &Member) -> Option<PathBuf> {
        if member.path.as_os_str().is_empty() {
            return Some(mapping.target.clone());
        }
        let workspace =
            self.lease.remote_cwd().filter(|_| mapping.target.ends_with(WORKSPACE_ARCHIVE));
        Some(Path::new(&workspace?).join(&member.path))
    }

    /// Puts each value back in the files that had it, and in no other.
    pub(super) async fn restore_keys(&self, pulled: &[Mapping]) -> Result<()> {
        if self.terms().await?.protected.is_empty() {
            return Ok(());
        }
        let (swapped, has_sent_files) = {
            let keys = &self.notes().keys;
            (keys.swapped.clone(), keys.has_sent_files)
        };
        let pulled = pulled.to_vec();
        on_files(move || {
            for Mapping { source, target, .. } in &pulled {
                // The Runner's checkpoint has the agent's conversation, and no file of the operator's.
                if !has_sent_files && !is_of_runner_session(source) {
                    refuse_placeholders(target)?;
                }
                for (path, placeholder, value) in &swapped {
                    if let Ok(below) = path.strip_prefix(source) {
                        put_back(target, below, placeholder, value)?;
                    }
                }
            }
            Ok(())
        })
        .await
    }
}

async fn on_files<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    blocking::run(work).await.map_err(|cause| {
        let message = format!("the files were not moved, for the sake of a protected key: {cause}");
        Error::other("protection_failed", message)
    })
}
