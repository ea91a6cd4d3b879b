//! The logs of histories, as the files `history/ID/CHAIN.v1.LOG` in a bridge's folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bridge_wire::history::Log;
use bridge_wire::ids::LeaseId;

use crate::disk::{self, if_found};

const FOLDER: &str = "history";
/// What is left free on the disk, so that no command fails for the room that a history took.
const SPARED_BYTES: u64 = 256 << 20;

/// Those of one id.
#[derive(Clone)]
pub struct Logs(PathBuf);

impl Logs {
    pub fn of(bridge_folder: &Path, id: &LeaseId) -> Self {
        Self(bridge_folder.join(FOLDER).join(id.as_str()))
    }

    fn path(&self, chain: u64, log: Log) -> PathBuf {
        self.0.join(format!("{chain}.v1.{}", log.name()))
    }

    /// Opens a log that is about to get `bytes` at the offset `at`, and cuts off what follows that.
    pub fn open_at(&self, chain: u64, log: Log, at: u64, bytes: u64) -> io::Result<File> {
        disk::make_folder(&self.0)?;
        let mut options = File::options();
        let file = options.write(true).create(true).mode(0o600).open(self.path(chain, log))?;
        file.set_len(at)?;
        let disk = rustix::fs::fstatvfs(&file)?;
        let spared = SPARED_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 8);
        match disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + spared {
            true => Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is nearly full")),
            false => Ok(file),
        }
    }

    /// Makes a log, and its name, outlast a power cut.
    pub fn sync(&self, log: &File) -> io::Result<()> {
        log.sync_data()?;
        disk::sync(&self.0)
    }

    pub fn read(&self, chain: u64, log: Log, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        File::open(self.path(chain, log))?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Deletes the logs of every chain but these.
    pub fn prune(&self, keep: &[u64]) -> io::Result<()> {
        for file in if_found(fs::read_dir(&self.0))?.into_iter().flatten() {
            let file = file?;
            let chain = file.file_name().to_str().and_then(|it| it.split_once('.')?.0.parse().ok());
            if !chain.is_some_and(|chain| keep.contains(&chain)) {
                if_found(fs::remove_file(file.path()))?;
            }
        }
        // This fails while any is left.
        _ = fs::remove_dir(&self.0);
        Ok(())
    }

    /// It is no error if there are none.
    pub fn move_to(&self, other: &Self) -> io::Result<()> {
        if fs::exists(&self.0)? {
            other.prune(&[])?;
            other.0.parent().map(disk::make_folder).transpose()?;
            fs::rename(&self.0, &other.0)?;
        }
        Ok(())
    }
}
