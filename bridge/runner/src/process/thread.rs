//! A second thread for the server, which is never there when it forks.

use std::io;

use tokio::sync::{Mutex, MutexGuard, oneshot};

static TURN: Mutex<()> = Mutex::const_new(());

/// Does `work` on a thread, which has ended when this resolves. It must not be dropped before that.
pub async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let _turn = TURN.lock().await;
    let (tell, finished) = oneshot::channel::<()>();
    let thread = std::thread::Builder::new().spawn(move || {
        let _dropped_at_its_end = tell;
        work()
    })?;
    _ = finished.await;
    thread.join().map_err(|_| io::Error::other("the work failed"))
}

/// This process has one thread for as long as the result is held.
pub(super) async fn alone() -> MutexGuard<'static, ()> {
    TURN.lock().await
}
