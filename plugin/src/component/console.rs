//! The [`Console`] on the host's `console` resource.

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use bridge_wire::command::Control;
use bridge_wire::frame::Stream;
use wasi::io::streams::{InputStream, OutputStream, StreamError};

use super::reactor::{ready, write_all};
use crate::platform::{Console, Input};
use crate::wit::live;

type Lazy<'a, T> = LazyCell<T, Box<dyn FnOnce() -> T + 'a>>;

/// Takes each stream only when it is needed; most commands never write to stderr.
pub struct HostConsole<'a> {
    host: &'a live::Console,
    stdin: Lazy<'a, InputStream>,
    /// Empty once it has been ended.
    stdout: Lazy<'a, RefCell<Option<Rc<OutputStream>>>>,
    stderr: Lazy<'a, OutputStream>,
}

impl<'a> HostConsole<'a> {
    pub fn new(host: &'a live::Console) -> Self {
        Self {
            host,
            stdin: LazyCell::new(Box::new(|| host.stdin())),
            stdout: LazyCell::new(Box::new(|| RefCell::new(Some(host.stdout().into())))),
            stderr: LazyCell::new(Box::new(|| host.stderr())),
        }
    }
}

#[async_trait(?Send)]
impl Console for HostConsole<'_> {
    fn read(&self, most: usize) -> Input {
        match self.stdin.read(most as u64) {
            Ok(bytes) if bytes.is_empty() => Input::Idle,
            Ok(bytes) => Input::Data(bytes),
            Err(StreamError::Closed) => Input::End,
            Err(StreamError::LastOperationFailed(_)) => Input::Broken,
        }
    }

    async fn readable(&self) {
        ready(self.stdin.subscribe()).await;
    }

    async fn write(&self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stderr {
            _ = write_all(&self.stderr, bytes).await;
            return;
        }
        let stdout = self.stdout.borrow().clone();
        if let Some(stdout) = stdout {
            _ = write_all(&stdout, bytes).await;
        }
    }

    async fn next_control(&self) -> Control {
        loop {
            match self.host.next_control() {
                Some(control) => return control.into(),
                None => ready(self.host.subscribe()).await,
            }
        }
    }

    fn started(&self) {
        self.host.started();
    }

    fn gap(&self, bytes: u64) {
        self.host.gap(bytes);
    }

    fn end_stdout(&self) {
        self.stdout.take();
    }
}
