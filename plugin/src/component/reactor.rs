//! Runs one future to its end on WASI's `poll`.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use wasi::io::poll::{Pollable, poll};
use wasi::io::streams::{OutputStream, StreamError};

struct Waiter {
    pollable: Pollable,
    ready: Cell<bool>,
}

thread_local! {
    /// Weak, because WASI demands that a pollable be dropped before the stream that it is for.
    static WAITERS: RefCell<Vec<Weak<Waiter>>> = const { RefCell::new(Vec::new()) };
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Every pass polls the whole future, whose pending parts each sign up again.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let woken = Arc::new(Woken(AtomicBool::new(false)));
    let waker = Waker::from(woken.clone());
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        let waiters: Vec<_> = WAITERS.take().iter().filter_map(Weak::upgrade).collect();
        if !woken.0.swap(false, Ordering::Relaxed) {
            let pollables: Vec<_> = waiters.iter().map(|waiter| &waiter.pollable).collect();
            poll(&pollables).into_iter().for_each(|index| waiters[index as usize].ready.set(true));
        }
    }
}

/// Waits for `pollable`. It always lets the rest of the future have a turn first, so that a flood
/// of output can't keep a cancel waiting.
pub async fn ready(pollable: Pollable) {
    let waiter = Rc::new(Waiter { pollable, ready: Cell::new(false) });
    poll_fn(|_| {
        if waiter.ready.get() {
            return Poll::Ready(());
        }
        WAITERS.with_borrow_mut(|waiters| waiters.push(Rc::downgrade(&waiter)));
        Poll::Pending
    })
    .await;
}

pub async fn write_all(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        match stream.check_write()?.min(bytes.len() as u64) as usize {
            0 => ready(stream.subscribe()).await,
            room => {
                stream.write(&bytes[..room])?;
                bytes = &bytes[room..];
            }
        }
    }
    Ok(())
}
