//! Gives the memory of a burst of calls back to the system. glibc would keep most of it.

/// How many calls at once leave enough behind that it should not wait until all is idle.
const BURST: usize = 64;

#[derive(Default)]
pub struct Heap {
    /// Since it last shrank.
    most_calls: usize,
}

impl Heap {
    pub fn note_calls(&mut self, calls: usize) {
        self.most_calls = self.most_calls.max(calls);
        if self.most_calls >= BURST && calls <= self.most_calls / 4 {
            self.shrink();
        }
    }

    pub fn shrink(&mut self) {
        self.most_calls = 0;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: any thread may call it at any time.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
