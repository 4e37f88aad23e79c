//! Listening, and stopping.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connections::Connections;
use super::{Guard, complete, router};
use crate::net::{self, Port, Tls};
use crate::{Graph, Result, Runtime};

/// How long [`Server::stop`] waits for the requests in progress.
const GRACE: Duration = Duration::from_secs(2);

/// A graph's ports, bound and not yet served: the API on `listen`, and metrics and health on `metrics_listen`.
/// Clients that connect meanwhile wait.
pub struct Ports {
    api: Option<Port>,
    metrics: Option<Port>,
    token: Option<String>,
    tls: Option<Tls>,
}

impl Ports {
    /// Binds whichever of `listen` and `metrics_listen` the graph sets. Port 0 takes any free port.
    pub async fn bind(graph: &Graph) -> Result<Self> {
        let settings = &graph.runtime;
        let (token, tls) = (net::token(settings)?, Tls::load(settings, &graph.base_dir, b"http/1.1")?);
        let api = Port::bind("listen", settings.listen.as_ref(), token.is_none()).await?;
        let metrics = Port::bind("metrics_listen", settings.metrics_listen.as_ref(), false).await?;
        Ok(Self { api, metrics, token, tls })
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
            server.serve(Connections::new(port, self.tls.clone()), router(runtime, token));
        }
        if let Some(port) = self.metrics {
            let open = if port.is_loopback() { Guard::Loopback } else { Guard::AnyHost };
            let routes = complete(Router::new(), runtime, token.map_or(open, Guard::token));
            server.serve(Connections::new(port, self.tls), routes);
        }
        server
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

    fn serve(&mut self, listener: Connections, router: Router) {
        let mut stopping = self.stopping.subscribe();
        let stopped = async move { _ = stopping.changed().await };
        self.ports.spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future());
    }
}
