//! A value that one part of a call sets and others wait on.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// All waiters are in one task, so one waker serves them.
#[derive(Default)]
pub struct Watch<T: Copy> {
    value: Cell<T>,
    waker: RefCell<Option<Waker>>,
}

impl<T: Copy> Watch<T> {
    pub fn get(&self) -> T {
        self.value.get()
    }

    pub fn set(&self, value: T) {
        self.value.set(value);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub async fn until(&self, wanted: impl Fn(T) -> bool) -> T {
        poll_fn(|context| {
            if wanted(self.get()) {
                return Poll::Ready(self.get());
            }
            self.waker.replace(Some(context.waker().clone()));
            Poll::Pending
        })
        .await
    }
}
