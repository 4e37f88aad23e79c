//! Who is let in, and what a client that misbehaves can cost.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio_postgres::NoTls;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use weir::{ErrorKind, Settings};

use super::raw::{Raw, tags};
use super::{Served, ask, assert_error};
use crate::support::{TABLE, eventually, fill, refused, soon};

const CERT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tls/cert.pem");
const KEY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tls/key.pem");

/// Lets time pass for the server, which runs on the test's own thread.
async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn the_token_is_the_password_with_tls_or_without() {
    let served = Served::start_with(&[], Settings::default().token("sesame").tls_cert(CERT).tls_key(KEY)).await;
    assert_error(served.config().password("sesam").connect(NoTls).await, "28P01", "password");
    assert!(served.config().password("sesame").connect(NoTls).await.is_ok());

    let mut raw = Raw::open(served.address).await;
    raw.start(b"\0\x03\0\0user\0ada\0\0").await;
    assert!(raw.next().await.unwrap().1.contains("SCRAM-SHA-256"));
    raw.send(&[(b'Q', b"select 1\0")]).await;
    assert_eq!(tags(&raw.until_closed().await), "E");

    let mut raw = Raw::open(served.address).await;
    raw.start(&80_877_103_u32.to_be_bytes()).await;
    assert_eq!(raw.0.read_u8().await.unwrap(), b'S');
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(CERT).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let stream = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), raw.0).await.unwrap();
    let (client, connection) = served.config().password("sesame").connect_raw(stream, NoTls).await.unwrap();
    tokio::spawn(connection);
    assert_eq!(ask(&client, "select repeat('a', 300000)").await[0].len(), 300_000);
}

#[tokio::test]
async fn bad_tls_files_are_named() {
    let bind = async |cert, key| super::bind(Settings::default().tls_cert(cert).tls_key(key)).await.map(drop);
    refused(bind("none.pem", KEY).await, ErrorKind::Invalid, &["tls_cert", "none.pem"]);
    refused(bind(KEY, KEY).await, ErrorKind::Invalid, &["tls_cert", "no certificate"]);
    refused(bind(CERT, CERT).await, ErrorKind::Invalid, &["tls_key", "no private key"]);
}

#[tokio::test]
async fn settings_at_the_start_are_taken_or_refused() {
    let served = Served::start(&[]).await;
    let (client, connection) = served.config().options("-c statement_timeout=5s").connect(NoTls).await.unwrap();
    tokio::spawn(connection);
    assert_eq!(ask(&client, "set statement_timeout = 0; reset all; show statement_timeout").await, ["5s"]);
    assert_error(served.config().options("-c client_encoding=latin1").connect(NoTls).await, "22023", "UTF8");

    let mut raw = Raw::open(served.address).await;
    raw.start(b"\0\x03\0\x02user\0ada\0TimeZone\0Asia/Tokyo\0\0").await;
    let messages = raw.through('Z').await;
    assert!(tags(&messages).starts_with("vRN") && messages.contains(&('S', "TimeZone UTC ".into())), "{messages:?}");
}

#[tokio::test]
async fn a_malformed_message_closes_its_connection_alone() {
    let served = Served::start(&[TABLE]).await;
    let bystander = served.connect().await;
    for (bytes, words) in [
        (&b"Q\x7f\xff\xff\xffselect"[..], "16 MiB"),
        (b"d\xff\xff\xff\xff", "16 MiB"),
        (b"Q\0\0\0\x02", "malformed"),
        (b"Q\0\0\0\x08abcd", "malformed"),
        (b"B\0\0\0\x0e\0\0\0\0\0\x01\0\0\x01\0", "malformed"),
        (b"D\0\0\0\x06X\0", "described"),
        (b"?\0\0\0\x04", "malformed"),
    ] {
        let mut raw = Raw::log_in(served.address).await;
        raw.write(bytes).await;
        let messages = raw.until_closed().await;
        assert!(
            matches!(&messages[..], [('E', told)] if told.contains("FATAL") && told.contains(words)),
            "{messages:?}"
        );
    }
    for start in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\0\0\0\x09\0\x02\0\0\0", b"\0\0\0\x09\0\x03\0\0\0"] {
        let mut raw = Raw::open(served.address).await;
        raw.write(start).await;
        assert!(tags(&raw.until_closed().await).ends_with('E'));
    }
    let mut raw = Raw::log_in(served.address).await;
    raw.send(&[(b'Q', b"select '\xff'\0"), (b'Q', b" ;\0")]).await;
    assert!(raw.through('Z').await[0].1.contains("22021"));
    assert_eq!(tags(&raw.through('Z').await), "IZ");

    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut raw = Raw::log_in(served.address).await;
        raw.send(&[(b'P', b"\0select $1::int[]\0\0\0")]).await;
        for _ in 0..4 {
            let body: Vec<_> = (0..dice.usize(..16)).map(|_| *dice.choice(b"\0\0\0\0\0\x01\xffSP").unwrap()).collect();
            _ = tokio::io::AsyncWriteExt::write_all(
                &mut raw.0,
                &[&[*dice.choice(b"BBBCDEHPdfp").unwrap()][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat(),
            )
            .await;
        }
        raw.send(&[(b'S', b"")]).await;
        let (tag, last) = raw.through('Z').await.pop().unwrap();
        assert!(tag == 'Z' || last.contains("FATAL"), "{tag} {last}");
    }
    assert_eq!(ask(&bystander, "select count(*) from t").await, ["0"]);
}

#[tokio::test]
async fn connections_and_the_time_to_log_in_are_limited() {
    let served = Served::start(&[]).await;
    let mut silent = Raw::open(served.address).await;
    let mut seated = Vec::new();
    for _ in 0..256 {
        seated.push(Raw::log_in(served.address).await);
    }
    assert_error(served.config().connect(NoTls).await, "53300", "256");
    seated.pop();
    eventually(async || served.config().connect(NoTls).await.is_ok()).await;
    skip(11).await;
    assert!(silent.until_closed().await.is_empty());

    served.server.stop().await;
    assert!(seated[0].until_closed().await[0].1.contains("57P01"));
}

#[tokio::test]
async fn a_client_that_stops_reading_is_given_up() {
    let served = Served::start(&[TABLE]).await;
    fill(&served.weir, 0..10).await;
    let mut raw = Raw::log_in(served.address).await;
    let execute = (b'E', &b"\0\0\0\0\x01"[..]);
    raw.send(&[(b'P', b"\0select * from t\0\0\0"), (b'B', &[0; 8]), execute, (b'H', b"")]).await;
    assert_eq!(tags(&raw.through('s').await), "12Ds");
    skip(61).await;
    raw.send(&[execute, (b'S', b"")]).await;
    assert!(raw.through('Z').await[0].1.contains("60 s"));

    raw.send(&[(b'Q', b"select repeat('a', 1000), generate_series(1, 1000000000000)\0")]).await;
    soon(raw.0.readable()).await.unwrap();
    // Once the server has closed, what is written to it is refused.
    let is_closed = async || {
        skip(31).await;
        raw.0.try_write(b"H\0\0\0\x04").is_err()
    };
    let patience = std::time::Duration::from_millis(10);
    for _ in 0..2_000 {
        if is_closed().await {
            return;
        }
        tokio::time::sleep(patience).await;
    }
    panic!("the connection is still open");
}
