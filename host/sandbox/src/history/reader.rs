//! The logs of a history, for a thread that may block.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bridge_transfer::history::Logs;
use host_runtime::{ChainLog, Environment, Error, Result};
use tokio::runtime::Handle;

#[derive(Clone)]
pub(super) struct Reader {
    environment: Environment,
    id: String,
    runtime: Handle,
    /// The plugin's account of why a read failed.
    failure: Arc<OnceLock<Error>>,
}

impl Reader {
    pub fn new(environment: &Environment, id: &str) -> Self {
        let environment = environment.clone();
        Self { environment, id: id.into(), runtime: Handle::current(), failure: Arc::default() }
    }

    /// Puts that account in place of the error of work that read from this.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.failure.get().cloned().unwrap_or(error))
    }

    fn read(&self, chain: u64, log: ChainLog, range: Range<u64>) -> io::Result<Vec<u8>> {
        let read = self.runtime.block_on(self.environment.read_log(&self.id, chain, log, range));
        read.map_err(|error| io::Error::other(self.failure.get_or_init(|| error).message.clone()))
    }
}

impl Logs for Reader {
    fn listings(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.read(chain, ChainLog::Listings, range)
    }

    fn contents(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.read(chain, ChainLog::Contents, range)
    }
}
