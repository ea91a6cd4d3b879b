//! Locking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks state that every change leaves whole, so that one task's panic doesn't spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
