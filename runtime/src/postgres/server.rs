//! Listening, keeping count of connections, and stopping.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::failure::{self, Failure, TOO_MANY_CONNECTIONS};
use super::greeting::{self, Password};
use crate::net::{self, Tls};
use crate::sql::Canceller;
use crate::{Error, ErrorKind, Graph, Result, Runtime};

const MAX_CONNECTIONS: usize = 256;

/// How many clients may be yet to say who they are, and how long each has. One more displaces the oldest.
const MAX_GREETINGS: usize = 256;
const GREETING_TIME: Duration = Duration::from_secs(10);

/// After this much silence the system checks that a client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// How long [`Server::stop`] waits for the statements in progress.
const GRACE: Duration = Duration::from_secs(2);

/// The port of `postgres_listen`, bound and not yet served. Clients that connect meanwhile wait.
pub struct Port {
    port: net::Port,
    tls: Option<Tls>,
    password: Option<Password>,
}

impl Port {
    /// Binds `postgres_listen`, if the graph sets it. Port 0 takes any free port.
    pub async fn bind(graph: &Graph) -> Result<Option<Self>> {
        let settings = &graph.runtime;
        let token = net::token(settings)?;
        let port = net::Port::bind("postgres_listen", settings.postgres_listen.as_ref(), token.is_none()).await?;
        let Some(port) = port else { return Ok(None) };
        let tls = Tls::load(settings, &graph.base_dir, b"postgresql")?;
        let password = token.map(|token| Password::new(&token, tls.as_ref())).transpose()?;
        Ok(Some(Self { port, tls, password }))
    }

    /// Where it is.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Answers clients, on the caller's tokio runtime.
    pub fn serve(self, runtime: &Runtime) -> Server {
        let Self { port, tls, password } = self;
        let shared = Arc::new(Shared { runtime: runtime.clone(), tls, password, seats: Mutex::default() });
        let mut server = Server { stopping: watch::Sender::new(()), task: JoinSet::new() };
        server.task.spawn(accept(port, shared, server.stopping.subscribe()));
        server
    }
}

/// A [`Port`] that is being served.
#[derive(Debug)]
#[must_use = "dropping a server closes its port and its connections"]
pub struct Server {
    stopping: watch::Sender<()>,
    task: JoinSet<()>,
}

impl Server {
    /// Takes no more connections, closes those that are idle, and waits up to two seconds for the others.
    pub async fn stop(self) {
        drop(self.stopping);
        _ = timeout(GRACE, self.task.join_all()).await;
    }
}

async fn accept(port: net::Port, shared: Arc<Shared>, mut stopping: watch::Receiver<()>) {
    let (mut greetings, mut connections, mut order) = (JoinSet::new(), JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        tokio::select! {
            socket = port.accept() => {
                order.retain(|greeting| !greeting.is_finished());
                if order.len() == MAX_GREETINGS {
                    order.pop_front().iter().for_each(AbortHandle::abort);
                }
                _ = SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
                order.push_back(greetings.spawn(timeout(GREETING_TIME, greeting::greet(socket, shared.clone()))));
            }
            Some(greeted) = greetings.join_next() => {
                if let Ok(Ok(Some(connection))) = greeted {
                    connections.spawn(connection.serve(stopping.clone()));
                }
            }
            Some(_) = connections.join_next() => {}
            _ = stopping.changed() => break,
        }
    }
    drop((port, greetings));
    while connections.join_next().await.is_some() {}
}

/// What all connections have in common.
pub(super) struct Shared {
    pub runtime: Runtime,
    pub tls: Option<Tls>,
    pub password: Option<Password>,
    /// By the key that a client must give to cancel.
    seats: Mutex<HashMap<(i32, i32), Canceller>>,
}

/// A connection's place among those that are allowed.
pub(super) struct Seat {
    shared: Arc<Shared>,
    /// What clients know as its process id, and its secret.
    pub key: (i32, i32),
}

impl Shared {
    pub fn take_seat(self: &Arc<Self>, canceller: Canceller) -> failure::Result<Seat> {
        let (key, mut seats) =
            ((i32::from_ne_bytes(random()?) & i32::MAX, i32::from_ne_bytes(random()?)), self.seats.lock());
        if seats.len() == MAX_CONNECTIONS {
            return Err(Failure::fatal(
                TOO_MANY_CONNECTIONS,
                format!("there are {MAX_CONNECTIONS} connections, which is the limit"),
            ));
        }
        seats.insert(key, canceller);
        Ok(Seat { shared: self.clone(), key })
    }

    pub fn cancel(&self, key: (i32, i32)) {
        self.seats.lock().get(&key).into_iter().for_each(Canceller::cancel);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.seats.lock().remove(&self.key);
    }
}

/// Bytes that cannot be guessed.
pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = aws_lc_rs::default_provider().secure_random.fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Error::new(ErrorKind::Internal, "the system gives no random numbers"))
}
