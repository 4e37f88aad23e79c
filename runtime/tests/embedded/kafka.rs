//! Kafka sources and sinks, on librdkafka's mock cluster.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use serde_json::json;
use weir::State;

use crate::support::{Project, TABLE, catch_up, fill, put, rows, soon, until, until_rows, until_state, view};

pub struct Cluster {
    producer: BaseProducer,
    mock: MockCluster<'static, DefaultProducerContext>,
}

impl Cluster {
    /// One broker, with the topic `events`.
    pub fn new(partitions: i32) -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("events", partitions, 1).unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", mock.bootstrap_servers()).set("reconnect.backoff.max.ms", "100");
        Self { producer: config.create().unwrap(), mock }
    }

    pub fn send(&self, partition: i32, key: &str, value: Option<&str>) {
        let record = BaseRecord::<str, str>::to("events").partition(partition).key(key).timestamp(1_770_076_800_000);
        self.producer.send(BaseRecord { payload: value, ..record }).unwrap();
        self.producer.flush(Duration::from_secs(20)).unwrap();
    }

    pub fn section(&self, name: &str, keys: &str) -> String {
        format!("[{name}]\ntype = 'kafka'\nbrokers = '{}'\ntopic = 'events'\n{keys}\n", self.mock.bootstrap_servers())
    }
}

#[tokio::test]
async fn each_message_is_read_once_across_restarts() {
    let cluster = Cluster::new(2);
    let columns = "columns = 'n int, _key text, _partition int, _offset bigint, _timestamp timestamptz'";
    let source = cluster.section("sources.s", columns);
    cluster.send(0, "a", Some(r#"{"n": 1}"#));
    let (project, weir) = Project::start(&[&source]).await;
    cluster.send(1, "b", Some(r#"{"n": 2}"#));
    until_rows(&weir, "select count(*) from s", json!([[2]])).await;
    weir.shutdown().await.unwrap();

    cluster.send(1, "c", Some(r#"{"n": 3}"#));
    let at = "2026-02-03T00:00:00Z";
    let all = json!([[1, "a", 0, 0, at], [2, "b", 1, 0, at], [3, "c", 1, 1, at]]);
    until_rows(&project.open(&[&source]).await.unwrap(), "select * from s order by n", all).await;
}

#[tokio::test]
async fn latest_is_fixed_at_the_first_start() {
    let cluster = Cluster::new(1);
    let source = cluster.section("sources.s", "columns = 'n int'\nstart = 'latest'");
    cluster.send(0, "", Some(r#"{"n": 1}"#));
    let (project, weir) = Project::start(&[&source]).await;
    catch_up(&weir).await;
    weir.shutdown().await.unwrap();
    cluster.send(0, "", Some(r#"{"n": 2}"#));
    until_rows(&project.open(&[&source]).await.unwrap(), "select * from s", json!([[2]])).await;
}

#[tokio::test]
async fn a_partition_that_appears_later_is_read_from_its_beginning() {
    // The mock cannot add a partition, so the topic moves to a cluster where it has one more.
    let (before, after) = (Cluster::new(1), Cluster::new(2));
    let source = |cluster: &Cluster| cluster.section("sources.s", "columns = 'n int'\nstart = 'latest'");
    [&before, &after].into_iter().for_each(|cluster| cluster.send(0, "", Some(r#"{"n": 1}"#)));
    let (project, weir) = Project::start(&[&source(&before)]).await;
    catch_up(&weir).await;
    weir.shutdown().await.unwrap();
    after.send(1, "", Some(r#"{"n": 2}"#));
    until_rows(&project.open(&[&source(&after)]).await.unwrap(), "select * from s", json!([[2]])).await;
}

#[tokio::test]
async fn a_sasl_login_with_no_name_is_refused() {
    let options = "options = { security.protocol = 'sasl_plaintext', sasl.mechanism = 'PLAIN' }";
    let cluster = Cluster::new(1);
    let (_project, weir) = Project::start(&[&cluster.section("sources.s", "columns = 'n int'"), options]).await;
    let error = until(&weir, "s", |job| job.error.is_some()).await.error.unwrap();
    assert!(error.contains("sasl.username"), "{error}");
}

#[tokio::test]
async fn a_bad_message_is_named_and_can_be_passed() {
    let cluster = Cluster::new(1);
    for value in [r#"{"n": 1}"#, "\0avro", r#"{"n": 3}"#] {
        cluster.send(0, "", Some(value));
    }
    let (_project, weir) = Project::start(&[&cluster.section("sources.s", "columns = 'n int'")]).await;
    let error = until_state(&weir, "s", State::Failed).await.error.unwrap();
    assert!(error.contains("events, partition 0, offset 1") && error.contains("schema registry"), "{error}");
    weir.job("s").unwrap().skip().await.unwrap();
    until_rows(&weir, "select * from s order by n", json!([[1], [3]])).await;
}

#[tokio::test]
async fn debezium_events_and_their_tombstones_keep_a_table() {
    let cluster = Cluster::new(1);
    cluster.send(0, r#"{"id":1}"#, Some(r#"{"op": "c", "after": {"id": 1, "v": "a"}}"#));
    cluster.send(0, r#"{"id":1}"#, Some(r#"{"op": "d", "before": {"id": 1}}"#));
    cluster.send(0, r#"{"id":1}"#, None);
    cluster.send(0, r#"{"id":2}"#, Some(r#"{"op": "c", "after": {"id": 2, "v": "b"}}"#));
    let source = cluster.section("sources.s", "columns = 'id int primary key, v text'\nformat = 'debezium-json'");
    until_rows(&Project::start(&[&source]).await.1, "select * from s", json!([[2, "b"]])).await;
}

#[tokio::test]
async fn the_slowest_partition_holds_the_watermark() {
    let cluster = Cluster::new(2);
    let send = |partition, minute: u32| {
        cluster.send(partition, "", Some(&format!(r#"{{"at": "2026-02-03 00:{minute:02}:00"}}"#)));
    };
    [(0, 0), (0, 30), (1, 1), (1, 12)].into_iter().for_each(|(partition, minute)| send(partition, minute));
    let source = cluster
        .section("sources.s", "columns = 'at timestamp'\nwatermark = { column = 'at', idle_timeout = '99years' }");
    let sql = "select count(*) as n from tumble(s, at, interval '10 minutes') group by window_start, window_end";
    let (_project, weir) = Project::start(&[&source, &view("closed", sql), "emit = 'on_close'"]).await;
    until_rows(&weir, "select n from closed", json!([[2]])).await;
    [13, 14, 25].into_iter().for_each(|minute| send(1, minute));
    until_rows(&weir, "select n from closed order by n", json!([[2], [3]])).await;
    assert_eq!(rows(&weir, "select count(*) from weir_errors").await, json!([[0]]));
}

#[tokio::test]
async fn an_outage_shows_and_loses_nothing() {
    let cluster = Cluster::new(1);
    cluster.send(0, "", Some(r#"{"n": 1}"#));
    let (_project, weir) = Project::start(&[&cluster.section("sources.s", "columns = 'n int'"), TABLE]).await;
    until_rows(&weir, "select * from s", json!([[1]])).await;
    cluster.mock.broker_down(1).unwrap();
    until(&weir, "s", |job| job.error.is_some()).await;
    assert!(weir.metrics().await.contains(r#"weir_source_connected{name="s"} 0"#));
    put(&weir, 1, 1, 1).await;
    cluster.mock.broker_up(1).unwrap();
    cluster.send(0, "", Some(r#"{"n": 2}"#));
    until_rows(&weir, "select * from s order by n", json!([[1], [2]])).await;
}

#[tokio::test]
async fn an_expired_offset_is_a_failure_and_never_a_gap() {
    let cluster = Cluster::new(1);
    let source = cluster.section("sources.s", "columns = 'n int'");
    cluster.send(0, "", Some(r#"{"n": 0}"#));
    let (project, weir) = Project::start(&[&source]).await;
    until_rows(&weir, "select * from s", json!([[0]])).await;
    weir.shutdown().await.unwrap();

    // The mock keeps 5 MiB.
    (1..=8).for_each(|n| cluster.send(0, "", Some(&format!(r#"{{"n": {n}, "x": "{}"}}"#, "x".repeat(900_000)))));
    let weir = project.open(&[&source]).await.unwrap();
    let error = until_state(&weir, "s", State::Failed).await.error.unwrap();
    assert!(error.contains("partition 0, offset 1") && error.contains("expired"), "{error}");
    assert_eq!(rows(&weir, "select * from s").await, json!([[0]]));
    weir.job("s").unwrap().skip().await.unwrap();
    until_rows(&weir, "select max(n) from s", json!([[8]])).await;
}

#[tokio::test]
async fn upserts_and_tombstones_read_back_as_the_relation_through_a_tiny_queue() {
    let cluster = Cluster::new(3);
    let sink =
        cluster.section("sinks.out", "from = 't'\nprimary_key = 'id'\noptions = { queue.buffering.max.messages = 10 }");
    let copy = cluster.section("sources.copy", "columns = 'id bigint primary key, k bigint, v bigint'");
    let (_project, weir) = Project::start(&[TABLE, &sink, &copy]).await;
    fill(&weir, 0..200).await;
    until_rows(&weir, "select count(*), sum(v) from copy", json!([[200, 200]])).await;
    put(&weir, 7, 0, 101).await;
    soon(weir.table("t").unwrap().delete([json!({"id": 8})])).await.unwrap();
    until_rows(&weir, "select count(*), sum(v) from copy", json!([[199, 299]])).await;
}

#[tokio::test]
async fn a_sink_with_no_key_sends_change_records() {
    let cluster = Cluster::new(2);
    let (values, sink) = (view("vs", "select v from t"), cluster.section("sinks.out", "from = 'vs'"));
    let copy = cluster.section("sources.copy", "columns = 'epoch bigint, diff int, row jsonb'");
    let (_project, weir) = Project::start(&[TABLE, &values, &sink, &copy]).await;
    catch_up(&weir).await;
    let (first, second) = (put(&weir, 1, 0, 5).await, put(&weir, 1, 0, 6).await);
    let sql = r#"select epoch, diff, ("row" ->> 'v')::int from copy order by 1, 2"#;
    until_rows(&weir, sql, json!([[first, 1, 5], [second, -1, 5], [second, 1, 6]])).await;
}

#[tokio::test]
async fn options_reach_the_client_unless_a_promise_rests_on_them() {
    let cluster = Cluster::new(1);
    for (option, words) in [("auto.offset.reset", "relies on its own value"), ("sasl.mechansim", "sasl.mechansim")] {
        let source = cluster.section("sources.s", &format!("columns = 'n int'\noptions.'{option}' = 'earliest'"));
        let (_project, weir) = Project::start(&[&source]).await;
        assert!(until(&weir, "s", |job| job.error.is_some()).await.error.unwrap().contains(words));
    }
}

#[tokio::test]
async fn keys_that_are_not_text_stay_apart() {
    let cluster = Cluster::new(1);
    for key in [[0x5c_u8], [0xfe], [0xff]] {
        cluster.producer.send(BaseRecord::<[u8], str>::to("events").key(&key).payload("{}")).unwrap();
    }
    cluster.producer.flush(Duration::from_secs(20)).unwrap();
    let bytes = cluster.section("sources.b", "columns = '_key bytea primary key'");
    let text = cluster.section("sources.t", "columns = '_key text primary key'\non_error = 'skip'");
    let (_project, weir) = Project::start(&[&bytes, &text]).await;
    until_rows(&weir, "select encode(_key, 'hex') from b order by 1", json!([["5c"], ["fe"], ["ff"]])).await;
    until_rows(&weir, "select count(*) from weir_errors where message like '%not UTF-8%'", json!([[2]])).await;
}
