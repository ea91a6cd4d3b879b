//! A console for the provider's own commands, whose output only ever goes into an error message.

use std::cell::RefCell;

use async_trait::async_trait;
use bridge_wire::command::Control;
use bridge_wire::frame::Stream;

use crate::error::LINE_LENGTH;
use crate::platform::{Console, Input};

/// Gives no input, and keeps as much of the end of both output streams as an error can quote.
#[derive(Default)]
pub struct MemoryConsole {
    tail: RefCell<Vec<u8>>,
}

impl MemoryConsole {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.tail.borrow()).into_owned()
    }
}

#[async_trait(?Send)]
impl Console for MemoryConsole {
    fn read(&self, _most: usize) -> Input {
        Input::End
    }

    async fn readable(&self) {}

    async fn write(&self, _stream: Stream, bytes: &[u8]) {
        let mut tail = self.tail.borrow_mut();
        tail.extend_from_slice(bytes);
        let excess = tail.len().saturating_sub(LINE_LENGTH);
        tail.drain(..excess);
    }

    async fn next_control(&self) -> Control {
        std::future::pending().await
    }
}
