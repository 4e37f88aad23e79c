//! A value that tasks can wait on.
//!
//! `tokio::sync::watch` wakes its waiters in a random order, so a run that used it could not be replayed from a seed.

use std::pin::pin;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A shared value, and a way to wait until it is as needed.
#[derive(Debug, Default)]
pub struct Watch<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T> Watch<T> {
    /// Starts at `value`.
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Notify::new() }
    }

    /// The value now.
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.value.lock().clone()
    }

    /// Works on the value, and wakes nobody.
    pub fn with<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.value.lock())
    }

    /// Changes the value, and wakes those who wait.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = self.with(change);
        self.changed.notify_waiters();
        result
    }

    /// Waits until `found` gives something.
    pub async fn until<R>(&self, mut found: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if let Some(result) = found(&self.value.lock()) {
                return result;
            }
            changed.await;
        }
    }

    /// Waits until `holds` is true, and gives the value of which it is.
    pub(crate) async fn get_when(&self, mut holds: impl FnMut(&T) -> bool) -> T
    where
        T: Clone,
    {
        self.until(|value| holds(value).then(|| value.clone())).await
    }

    /// Waits until `holds` is true.
    pub async fn wait(&self, mut holds: impl FnMut(&T) -> bool) {
        self.until(|value| holds(value).then_some(())).await;
    }
}
