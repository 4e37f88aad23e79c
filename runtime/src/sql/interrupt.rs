//! Stopping a statement: on request, and at `statement_timeout`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use weir_actors::Watch;

use crate::{Answer, Error, Result, Runtime, sql_state};

/// A way to cancel what a [`Session`](super::Session) is doing, from elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Watch<bool>>);

impl Canceller {
    /// Fails the statement that is running, or else the next. A commit that has begun goes on.
    pub fn cancel(&self) {
        self.0.update(|is_asked| *is_asked = true);
    }

    /// Takes back a request that has found nothing to cancel, and says whether there was one.
    pub fn withdraw(&self) -> bool {
        self.0.with(std::mem::take)
    }
}

/// What can stop one statement.
pub(super) struct Interrupt {
    canceller: Canceller,
    /// Ends when the statement's time is up.
    timer: BoxFuture<'static, Error>,
}

impl Interrupt {
    pub fn new(runtime: &Runtime, canceller: &Canceller, timeout: Option<Duration>) -> Self {
        let timer = timeout.map_or_else(
            || future::pending().boxed(),
            |timeout| {
                let (runtime, late) = (runtime.clone(), format!("it took over its `statement_timeout` of {timeout:?}"));
                async move { runtime.sleep(timeout).await.err().unwrap_or_else(|| cancelled(&late)) }.fuse().boxed()
            },
        );
        Self { canceller: canceller.clone(), timer }
    }

    /// Does `work`, unless the statement is stopped first.
    pub async fn race<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.canceller.withdraw() {
            tokio::select! {
                biased;
                error = &mut self.timer => return Err(error),
                outcome = work => return outcome,
                () = self.canceller.0.wait(|is_asked| *is_asked) => { self.canceller.withdraw(); }
            }
        }
        Err(cancelled("the client asked for that"))
    }

    /// `parts`, which end with an error if the statement is stopped.
    pub fn watch(self, parts: BoxStream<'static, Result<Answer>>) -> BoxStream<'static, Result<Answer>> {
        let next = async |(mut interrupt, mut parts): (Self, BoxStream<'static, _>)| {
            let part = interrupt.race(parts.try_next()).await?;
            Ok(part.map(|part| (part, (interrupt, parts))))
        };
        stream::try_unfold((self, parts), next).boxed()
    }
}

fn cancelled(cause: &str) -> Error {
    Error::conflict(format!("the statement was cancelled: {cause}")).with_state(sql_state::QUERY_CANCELED)
}
