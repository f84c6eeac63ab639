//! A system call that may never return, as on a share whose server has gone.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError},
    thread,
    time::Duration,
};

use crate::fault::{Context, Fault, Result};

/// Work on a thread of its own, which holds up neither its volume's next job nor the plugin's exit.
pub(crate) struct Errand<T>(Receiver<T>);

impl<T: Send + 'static> Errand<T> {
    pub(crate) fn start(work: impl FnOnce() -> T + Send + 'static) -> Result<Self> {
        let ((done, outcome), span) = (mpsc::channel(), tracing::Span::current());
        let thread = thread::Builder::new().spawn(move || _ = done.send(span.in_scope(work)));
        thread.map(|_| Self(outcome)).or_cannot(|| "start a thread".into())
    }

    /// `None` if it is still running after `limit`.
    pub(crate) fn wait(&self, limit: Duration) -> Result<Option<T>> {
        match self.0.recv_timeout(limit) {
            Ok(outcome) => Ok(Some(outcome)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Panic),
        }
    }

    /// It discards the outcome, if there is one.
    pub(crate) fn is_stuck(&self) -> bool {
        matches!(self.0.try_recv(), Err(TryRecvError::Empty))
    }
}
