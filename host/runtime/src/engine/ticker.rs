//! The clock that makes running wasm yield, so that a loop can't starve other calls or outlive
//! its deadline.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

use super::heap::Heap;

const TICK: Duration = Duration::from_millis(10);
/// How many ticks it goes on for after the last call, so that a burst of calls wakes it once.
const LINGER: u32 = 100;

pub struct Ticker {
    /// Each call holds a clone.
    calls: Arc<()>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let calls = Arc::new(());
        let engine = engine.weak();
        let watched = Arc::downgrade(&calls);
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            let mut idle_ticks = 0;
            let mut heap = Heap::default();
            while watched.strong_count() > 0 {
                thread::sleep(TICK);
                engine.upgrade().inspect(Engine::increment_epoch);
                let calls = watched.strong_count().saturating_sub(1);
                idle_ticks = if calls > 0 { 0 } else { idle_ticks + 1 };
                heap.note_calls(calls);
                if idle_ticks > LINGER {
                    heap.shrink();
                    thread::park_timeout(Duration::from_secs(60));
                    idle_ticks = 0;
                }
            }
        })?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    /// Keeps the clock going while the result is held.
    pub fn running(&self) -> Arc<()> {
        let held = self.calls.clone();
        self.thread.unpark();
        held
    }
}
