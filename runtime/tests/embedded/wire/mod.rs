//! The PostgreSQL server, as `tokio-postgres` sees it, and as a client does that speaks the protocol by hand.

mod catalogs;
mod copying;
mod defining;
mod guards;
mod raw;
mod scripts;
mod transactions;
mod values;
mod writing;

use std::net::SocketAddr;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage};
use weir::postgres::{Port, Server};
use weir::{Runtime, Settings};

use crate::support::{Project, soon};

/// A running graph, served on a port of its own.
struct Served {
    weir: Runtime,
    address: SocketAddr,
    server: Server,
    _project: Project,
}

async fn bind(settings: Settings) -> weir::Result<Port> {
    let graph = weir::Graph::builder().settings(settings.postgres_listen("127.0.0.1:0")).build()?;
    Ok(Port::bind(&graph).await?.unwrap())
}

impl Served {
    async fn start(sections: &[&str]) -> Self {
        Self::start_with(sections, Settings::default()).await
    }

    async fn start_with(sections: &[&str], settings: Settings) -> Self {
        let (project, weir) = Project::start(sections).await;
        let port = bind(settings).await.unwrap();
        Self { address: port.address(), server: port.serve(&weir), weir, _project: project }
    }

    fn config(&self) -> Config {
        Config::new().host("127.0.0.1").port(self.address.port()).user("ada").dbname("shop").clone()
    }

    async fn connect(&self) -> Client {
        self.connect_for_notices().await.0
    }

    async fn connect_for_notices(&self) -> (Client, mpsc::UnboundedReceiver<String>) {
        let (client, mut connection) = soon(self.config().connect(NoTls)).await.unwrap();
        let (sender, notices) = mpsc::unbounded_channel();
        let messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
        tokio::spawn(messages.take_while(|message| std::future::ready(message.is_ok())).for_each(move |message| {
            if let Ok(AsyncMessage::Notice(notice)) = message {
                _ = sender.send(notice.message().to_owned());
            }
            std::future::ready(())
        }));
        (client, notices)
    }
}

/// The rows that some statements give by the simple protocol, each as its values with `|` between.
async fn ask(client: &Client, sql: &str) -> Vec<String> {
    let messages = soon(client.simple_query(sql)).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    let line = |message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|place| row.get(place).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
    };
    messages.into_iter().filter_map(line).collect()
}

async fn assert_refused(client: &Client, sql: &str, state: &str, words: &str) {
    assert_error(soon(client.simple_query(sql)).await, state, words);
}

#[track_caller]
fn assert_error<T>(outcome: Result<T, tokio_postgres::Error>, state: &str, words: &str) {
    let Err(error) = outcome else { panic!("there was no error {state} with {words:?}") };
    let is_it = |told: &tokio_postgres::error::DbError| told.code().code() == state && told.message().contains(words);
    assert!(error.as_db_error().is_some_and(is_it), "not {state} with {words:?}: {error:?}");
}
