//! The runner's stderr, kept in two files of limited size in the sandbox's folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::unix::pipe;

const MOST_FILE_BYTES: usize = 128 << 10;
const LAST_LINES_BYTES: usize = 2_000;

pub struct Log {
    pipe: pipe::Receiver,
    path: PathBuf,
    /// The file, and how much is in it.
    file: Option<(File, usize)>,
    tail: Vec<u8>,
}

impl Log {
    /// Returns it with the end to write to.
    pub fn new(folder: &Path) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
        Ok((Self { pipe, path: folder.join("log"), file: None, tail: Vec::new() }, writer.into()))
    }

    /// Keeps the pipe empty, for ever.
    pub async fn copy<T>(&mut self) -> T {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) =
            tokio::io::AsyncReadExt::read(&mut self.pipe, &mut buffer).await
        {
            self.append(&buffer[..length]);
            // A flood from inside the sandbox must not become work for this process or the disk.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        std::future::pending().await
    }

    fn append(&mut self, bytes: &[u8]) {
        if self.file.take_if(|(_, size)| *size + bytes.len() > MOST_FILE_BYTES).is_some() {
            let _ = fs::rename(&self.path, self.path.with_extension("old"));
        }
        self.file = self.file.take().or_else(|| Some((File::create(&self.path).ok()?, 0)));
        if let Some((file, size)) = &mut self.file {
            // On a full disk the lines are lost, and the sandbox goes on.
            let _ = file.write_all(bytes);
            *size += bytes.len();
        }
        self.tail.extend(bytes);
        let extra = self.tail.len().saturating_sub(LAST_LINES_BYTES);
        if extra > 0 {
            let line_end = self.tail[extra - 1..].iter().position(|byte| *byte == b'\n');
            self.tail.drain(..extra + line_end.unwrap_or(0));
        }
    }

    pub fn last_lines(&mut self) -> String {
        let mut buffer = vec![0; 64 << 10];
        if let Ok(length @ 1..) = rustix::io::read(&self.pipe, &mut buffer) {
            self.append(&buffer[..length]);
        }
        String::from_utf8_lossy(&self.tail).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_of_lines_takes_limited_room_and_the_last_are_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, _writer) = Log::new(folder.path()).unwrap();
        (0..50_000).for_each(|number| log.append(format!("line {number}\n").as_bytes()));
        let sizes =
            fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
        assert!((MOST_FILE_BYTES..=2 * MOST_FILE_BYTES).contains(&(sizes.sum::<u64>() as usize)));
        let last = log.last_lines();
        assert!(last.starts_with("line ") && last.ends_with("line 49999\n"), "{last}");
        assert!(last.len() <= LAST_LINES_BYTES);
    }
}
