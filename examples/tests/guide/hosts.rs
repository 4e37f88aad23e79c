//! Weir with no executor, in axum and under a test's clock.

use std::time::{Duration, SystemTime};

use axum::Router;
use weir::{Event, Graph, Runtime};

#[test]
fn it_works_with_no_executor() {
    crate::in_new_folder(|| {
        crate::start::run()?;
        let graph = crate::shop().build()?;

        use weir::Wait;

        let weir = Runtime::open("shop.weir", graph).wait()?;
        let events: Vec<_> = weir.subscribe("spend").follow(false).wait()?.blocking().collect();

        assert!(matches!(events[..], [Ok(Event::Rows(_)), .., Ok(Event::Through(_))]), "{events:?}");
        Ok(weir.shutdown().wait()?)
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn its_routes_are_nested() -> anyhow::Result<()> {
    let (weir, token) = (Runtime::in_memory(crate::shop().build()?).await?, String::from("sesame"));

    let app = Router::new().nest("/weir", weir::http::router(&weir, Some(&token)));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let jobs = format!("http://{}/weir/api/v1/jobs", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    assert_eq!(agent.get(&jobs).call()?.status(), 401);
    assert_eq!(agent.get(&jobs).header("Authorization", "Bearer sesame").call()?.status(), 200);
    Ok(())
}

#[tokio::test]
async fn the_clock_moves_only_when_it_is_told() -> anyhow::Result<()> {
    let graph = Graph::default();

    let weir = Runtime::builder(graph).in_memory().manual_clock(SystemTime::UNIX_EPOCH).open().await?;
    weir.advance_clock(Duration::from_hours(1)).await?;    // returns when every live view shows the new now()
    weir.catch_up().await?;                                // returns when sources are read and sinks have published

    assert_eq!(weir.query("select extract(epoch from now())::bigint").rows::<(i64,)>().await?, [(3600,)]);
    Ok(())
}
