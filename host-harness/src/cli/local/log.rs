//! Where a bridge's events go, as JSON lines. Neither place can hold the bridge up.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bridge_runner::log::Stderr;

/// The size past which the log's lines are moved to a second file, in place of those it had.
const FILE_BYTES: u64 = 1 << 20;

pub fn to_stderr() {
    install(Stderr);
}

/// Logs to `path`, and gives the file for others to append to.
pub fn to_file(path: &Path) -> io::Result<File> {
    let log = BoundedFile::open(path)?;
    let shared = log.file.try_clone();
    install(log);
    shared
}

fn install(writer: impl Write + Send + 'static) {
    _ = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_max_level(tracing::Level::INFO)
        .with_writer(Mutex::new(writer))
        .try_init();
}

struct BoundedFile {
    file: File,
    path: PathBuf,
}

impl BoundedFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        Ok(Self { file, path: path.into() })
    }
}

impl Write for BoundedFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() + line.len() as u64 > FILE_BYTES {
            // Copied and emptied, not renamed, since stderr has the same file open.
            _ = fs::copy(&self.path, self.path.with_added_extension("1"));
            self.file.set_len(0)?;
        }
        self.file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_latest_lines_whole_in_two_files_of_bounded_size() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bridge.log");
        let mut log = BoundedFile::open(&path).unwrap();
        let lines: Vec<_> = (0..3500).map(|number| format!("{number:999}\n")).collect();
        lines.iter().for_each(|line| log.write_all(line.as_bytes()).unwrap());
        let kept = [path.with_added_extension("1"), path].map(|it| fs::read_to_string(it).unwrap());
        assert_eq!(kept.each_ref().map(|text| text.len()), [1_048_000, 356_000]);
        assert_eq!(kept.concat(), lines[3500 - 1048 - 356..].concat());
    }
}
