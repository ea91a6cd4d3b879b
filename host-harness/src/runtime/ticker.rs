//! The clock that makes running wasm yield, so that a loop can't starve other calls or outlive
//! its deadline. It also gives the memory of a burst of calls back once that is over.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);
/// How many ticks it goes on for after the last call, so that a burst of calls wakes it once.
const LINGER: u32 = 100;
/// How many calls at once leave memory behind that is worth giving back at once.
const BURST: usize = 64;

pub struct Ticker {
    /// Each call holds a clone.
    calls: Arc<()>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let calls = Arc::new(());
        let (engine, watched) = (engine.weak(), Arc::downgrade(&calls));
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            let (mut idle_ticks, mut most_calls) = (0, 0);
            while watched.strong_count() > 0 {
                thread::sleep(TICK);
                engine.upgrade().inspect(Engine::increment_epoch);
                let calls = watched.strong_count().saturating_sub(1);
                idle_ticks = if calls > 0 { 0 } else { idle_ticks + 1 };
                most_calls = most_calls.max(calls);
                if idle_ticks > LINGER || most_calls >= BURST && calls <= most_calls / 4 {
                    release_free_memory();
                    most_calls = calls;
                }
                if idle_ticks > LINGER {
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

/// glibc keeps what was freed, unless that is at the top of its heap.
fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
