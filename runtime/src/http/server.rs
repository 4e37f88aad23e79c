//! Listening, and stopping.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Guard, complete, router};
use crate::{Error, ErrorKind, Result, Runtime, Settings, Template};

/// How long [`Server::stop`] waits for the requests in progress.
const GRACE: Duration = Duration::from_secs(2);

/// The API on `listen`, and metrics and health on `metrics_listen`, served by the caller's tokio runtime.
/// Dropping it closes both ports.
#[derive(Debug)]
pub struct Server {
    address: Option<SocketAddr>,
    metrics_address: Option<SocketAddr>,
    stopping: watch::Sender<()>,
    ports: JoinSet<io::Result<()>>,
}

impl Server {
    /// Listens on whichever of the two addresses `settings` has. Port 0 takes any free port.
    pub async fn start(runtime: &Runtime, settings: &Settings) -> Result<Self> {
        let token = settings.token.as_ref().map(Template::expand).transpose()?;
        if token.as_deref() == Some("") {
            return Err(Error::new(ErrorKind::Invalid, "`token` is empty"));
        }
        let mut server =
            Self { address: None, metrics_address: None, stopping: watch::Sender::new(()), ports: JoinSet::new() };

        if let Some(listen) = &settings.listen {
            let (listener, address) = bind("listen", listen).await?;
            // Only now is it known what a name or a variable stands for.
            if token.is_none() && !is_loopback(address) {
                let message = format!("listening on `{listen}`, off loopback, needs a `token`");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            server.serve(listener, router(runtime, token.as_deref()));
            server.address = Some(address);
        }
        if let Some(listen) = &settings.metrics_listen {
            let (listener, address) = bind("metrics_listen", listen).await?;
            let open = if is_loopback(address) { Guard::Loopback } else { Guard::AnyHost };
            server.serve(listener, complete(Router::new(), runtime, token.as_deref().map_or(open, Guard::token)));
            server.metrics_address = Some(address);
        }
        Ok(server)
    }

    /// Where the API is.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Where the port with metrics and health alone is.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Takes no more connections, and waits up to two seconds for the requests in progress.
    ///
    /// A request that follows a relation lasts until [`Runtime::shutdown`], so run the two together.
    pub async fn stop(self) {
        drop(self.stopping);
        _ = timeout(GRACE, self.ports.join_all()).await;
    }

    fn serve(&mut self, listener: TcpListener, router: Router) {
        // Otherwise the second of two small writes waits 40 ms for the client's delayed acknowledgement.
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let mut stopping = self.stopping.subscribe();
        let stopped = async move { _ = stopping.changed().await };
        self.ports.spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future());
    }
}

async fn bind(key: &str, address: &Template) -> Result<(TcpListener, SocketAddr)> {
    let failed = |error: io::Error| {
        let cause = match error.kind() {
            io::ErrorKind::AddrInUse => format!("the port is already in use; set `{key}` in [runtime] to another"),
            _ => error.to_string(),
        };
        Error::new(ErrorKind::Unavailable, format!("cannot listen on {address}: {cause}"))
    };
    let listener = TcpListener::bind(address.expand()?).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((listener, address))
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
