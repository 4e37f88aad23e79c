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

/// A graph's ports, bound and not yet served: the API on `listen`, and metrics and health on `metrics_listen`.
/// Clients that connect meanwhile wait.
pub struct Ports {
    api: Option<Port>,
    metrics: Option<Port>,
    token: Option<String>,
}

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Ports {
    /// Binds whichever of the two addresses `settings` has. Port 0 takes any free port.
    pub async fn bind(settings: &Settings) -> Result<Self> {
        let token = settings.token.as_ref().map(Template::expand).transpose()?;
        if token.as_deref() == Some("") {
            return Err(Error::new(ErrorKind::Invalid, "`token` is empty"));
        }
        let api = Port::bind("listen", settings.listen.as_ref()).await?;
        // Only now is it known what a name or a variable stands for.
        if token.is_none() && api.as_ref().is_some_and(|port| !port.is_loopback()) {
            return Err(Error::new(ErrorKind::Invalid, "`listen` is off loopback, which needs a `token`"));
        }
        Ok(Self { api, metrics: Port::bind("metrics_listen", settings.metrics_listen.as_ref()).await?, token })
    }

    /// Where the API is.
    pub fn address(&self) -> Option<SocketAddr> {
        self.api.as_ref().map(|port| port.address)
    }

    /// Where the port with metrics and health alone is.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics.as_ref().map(|port| port.address)
    }

    /// Answers requests, on the caller's tokio runtime.
    pub fn serve(self, runtime: &Runtime) -> Server {
        let mut server = Server { stopping: watch::Sender::new(()), ports: JoinSet::new() };
        let token = self.token.as_deref();
        if let Some(port) = self.api {
            server.serve(port.listener, router(runtime, token));
        }
        if let Some(port) = self.metrics {
            let open = if port.is_loopback() { Guard::Loopback } else { Guard::AnyHost };
            server.serve(port.listener, complete(Router::new(), runtime, token.map_or(open, Guard::token)));
        }
        server
    }
}

impl Port {
    async fn bind(key: &str, address: Option<&Template>) -> Result<Option<Self>> {
        let Some(address) = address else { return Ok(None) };
        let failed = |error: io::Error| {
            let cause = match error.kind() {
                io::ErrorKind::AddrInUse => format!("the port is already in use; set `{key}` in [runtime] to another"),
                _ => error.to_string(),
            };
            Error::new(ErrorKind::Unavailable, format!("cannot listen on {address}: {cause}"))
        };
        let listener = TcpListener::bind(address.expand()?).await.map_err(failed)?;
        Ok(Some(Self { address: listener.local_addr().map_err(failed)?, listener }))
    }

    fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }
}

/// [`Ports`] that are being served.
#[derive(Debug)]
#[must_use = "dropping a server closes its ports"]
pub struct Server {
    stopping: watch::Sender<()>,
    ports: JoinSet<io::Result<()>>,
}

impl Server {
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
