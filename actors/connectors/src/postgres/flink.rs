//! What Flink must be told to reach the same server.

use anyhow::{Result, anyhow, ensure};
use weir_graph::Template;
use weir_graph::flink::Server;

use super::address::{Address, SslMode};

/// The parts of a `url`. An error is the subject of a sentence.
pub(crate) fn server(url: &Template) -> Result<Server> {
    let Address { host, port, user, password, database, ssl_mode, root_certificates, certificate, .. } =
        Address::parse(&url.expand()?).map_err(|error| anyhow!("a `url` with a fault ({error})"))?;
    ensure!(!host.starts_with('/'), "a connection by a Unix socket");
    ensure!(root_certificates.is_none() && certificate.is_none(), "a `url` that names files of certificates");
    let ssl_mode = match ssl_mode {
        SslMode::Disable => "disable",
        SslMode::Prefer => "prefer",
        SslMode::Require => "require",
        SslMode::VerifyCa => "verify-ca",
        SslMode::VerifyFull => "verify-full",
    };
    let (password, database) = (password.unwrap_or_default(), database.unwrap_or_else(|| user.clone()));
    Ok(Server { host, port, user, password, database, ssl_mode })
}
