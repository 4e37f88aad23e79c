"""One test for each page. Those that start a graph use its default port, 9464, as the pages do."""

import json
import shutil
import subprocess

import pages
from pages import ROOT, commands
from reader import until

ORDERS = "id,customer,total,at\n1,1,30,2026-01-31 12:00:00\n2,1,12,2026-01-31 12:05:00\n"
SHOP = pages.blocks("graph_file")[0]

TABLES = """
[tables.orders]
columns = "id bigint primary key, customer text, total bigint"
[tables.carts]
columns = "id bigint primary key"
[views.spend]
sql = "select customer, sum(total) as total from orders group by customer"
"""


def open_shop(reader, graph=SHOP):
    """Leaves a graph like the first of graph-file.md running, with a row in `spend`."""
    reader.write("orders/january.csv", ORDERS)
    reader.run_once(graph)
    reader.type("weir run shop.toml")
    reader.rows("insert into customers values (1, 'Ada')")
    assert reader.rows("select * from spend") == [["Ada", "42.00"]]


def write_until_epoch(reader, epoch):
    while json.loads(reader.type("weir status shop.toml --format json"))["epoch"] < epoch:
        reader.rows("insert into carts select coalesce(max(id), 0) + 1 from carts")


def test_every_page_has_a_test():
    assert [page for page in pages.PAGES if pages.blocks(page) and f"test_{page}" not in globals()] == []


def test_readme(reader, blocks):
    graph, first_commands, own_data, new_crate = blocks
    shutil.copytree(
        ROOT / "examples/flights", reader.folder / "examples/flights", ignore=shutil.ignore_patterns("*.weir")
    )
    assert "Alaska Airlines Inc." in reader.follow(first_commands)[0]

    reader.write("examples/flights/short.toml", graph)
    assert "Alaska Airlines Inc." in reader.type("weir run examples/flights/short.toml --once")

    reader.write("orders/january.csv", ORDERS)
    *start, (tail, _) = commands(own_data)
    reader.follow("\n".join(command for command, _ in start))
    printed = reader.start(tail)
    until("the rows came", lambda: '"id":1' in printed.read_text())
    reader.follow(new_crate)


def test_backfill(reader, blocks):
    [view] = blocks
    inputs = SHOP.split("[views.spend]")[0]
    open_shop(reader, inputs + view)


def test_backup(reader, blocks):
    back_up, restore = blocks
    open_shop(reader)
    reader.follow(back_up)
    reader.rows("delete from customers")
    reader.stop()
    reader.follow(restore)
    assert reader.rows("select * from spend") == [["Ada", "42.00"]]


def test_cli(reader, blocks):
    init, run, query, apply, status, tail, job, explain = blocks
    reader.write("orders/january.csv", ORDERS)
    reader.write("customers.csv", "id,name\n1,Ada\n")
    reader.follow(init)
    assert "2 sources, 1 view" in reader.type("weir validate shop.toml")

    open_shop(reader)
    reader.stop()
    reader.follow(run)
    assert all("Ada" in printed for printed in reader.follow(query))
    reader.write("shop.toml", SHOP.split("[views.spend]")[0])
    assert all("drop" in printed for printed in reader.follow(apply))
    reader.write("shop.toml", SHOP)
    reader.type("weir apply shop.toml")
    until("the view is built", lambda: "snapshot" not in reader.type("weir status shop.toml"))
    assert all("spend" in printed for printed in reader.follow(status))
    assert '"epoch"' in reader.follow(tail)[0]
    reader.follow(job)
    assert "paused" in reader.type("weir status shop.toml")
    reader.follow(explain)
    assert "spend" in (reader.folder / "shop.svg").read_text()


def test_connectors(reader, blocks, postgres):
    from_postgres, from_kafka = blocks
    reader.type("psql postgres -c 'create table orders (id int primary key); insert into orders values (7)'")
    reader.environment["SHOP_DB"] = f"postgres://ada@127.0.0.1:{postgres}/postgres"
    reader.run_once(from_postgres)
    assert reader.rows("select * from orders") == [[7]]

    # No broker that takes a login is packaged, so this one is only checked.
    reader.write("shop.toml", from_kafka)
    assert "1 source" in reader.type("weir validate shop.toml")


def test_embedding(reader, blocks):
    # Its view needs the operator, so `examples/tests/guide` has it.
    new_crate, _view = blocks
    reader.follow(new_crate)


def test_files(reader, blocks):
    source, error, sink = blocks
    good = "id,total,at\n" + "1,1.50,NA\n" * 4810
    reader.write("orders/march.csv", good + '2,"12,5O",NA\n')
    reader.write("shop.toml", f"{source}\n[views.spend]\nsql = 'select sum(total) as total from orders'\n{sink}")
    assert error.strip() in reader.type("! weir run shop.toml --once 2>&1")

    reader.write("orders/march.csv", good + "2,12.50,NA\n")
    reader.type("weir run shop.toml --once")
    assert json.loads(reader.type("cat out/spend/*").splitlines()[-1])["row"] == {"total": "7227.50"}


def test_graph_file(reader, blocks):
    graph, columns = blocks
    open_shop(reader, f"{graph}\n[tables.prices]\n{columns}")
    reader.rows("insert into prices values ('north', '2026-01-31', 1.5)")
    assert reader.rows('select "Unit Price" from prices') == [["1.50"]]


def test_guarantees(reader, blocks):
    seeds, fuzzing = blocks
    assert all(
        "seeds ran" in printed for printed in reader.follow(seeds.replace("1200", "1").replace("--release ", ""))
    )
    reader.follow(fuzzing)


def test_http(reader, blocks):
    write, query, statement, changes = blocks
    reader.write("shop.toml", TABLES)
    reader.type("weir run shop.toml")
    write_until_epoch(reader, 6)
    reader.follow(write + query + statement)
    [(command, shown)] = commands(changes)
    printed = reader.start(command)
    until("the changes came", lambda: printed.read_text() == shown)


def test_memory(reader, blocks):
    [settings] = blocks
    open_shop(reader, settings + SHOP)


def test_operations(reader, blocks):
    [status] = blocks
    open_shop(reader)
    assert "live" in reader.follow(status)[0]


def test_performance(reader, blocks):
    [benchmark] = blocks
    assert "DuckDB" in reader.type(benchmark.split("#")[0] + "--years 1 --rounds 1")


def test_postgres(reader, blocks):
    listen, script, tls, subscribe = blocks
    reader.write("tls/chain.pem", (ROOT / "runtime/tests/tls/cert.pem").read_text())
    reader.write("tls/key.pem", (ROOT / "runtime/tests/tls/key.pem").read_text())
    reader.write("shop.toml", listen + tls + TABLES)
    reader.write("script.sql", script)
    log = reader.start("weir run shop.toml")
    until("it listens", lambda: "postgres://" in log.read_text())
    psql = script.splitlines()[0].removeprefix("-- ")
    reader.environment["PGSSLMODE"] = "require"
    assert reader.type(f"{psql} -qAt -v ON_ERROR_STOP=1 -f script.sql") == "2026-01-31 12:00:00|/|1\n"

    write_until_epoch(reader, 40)
    reader.rows("insert into orders values (1, 'Ada', 30)")
    [(command, shown)] = commands(subscribe)
    # To a file, psql would hold its lines back.
    printed = reader.start(f"stdbuf -oL {command}")
    reader.rows("insert into orders values (2, 'Ada', 15)")
    until("the changes came", lambda: printed.read_text() == shown)


def test_postgres_cdc(reader, blocks, postgres):
    start, other_terminal = blocks
    example = "examples/postgres-cdc"
    shutil.copytree(ROOT / example, reader.folder / example, ignore=shutil.ignore_patterns("*.weir"))
    reader.follow(start.replace("localhost", f"127.0.0.1:{postgres}"))
    (insert, _), (show, _) = commands(other_terminal)
    reader.type(insert)
    until("the table is up to date", lambda: "145.00" in reader.type(f"{show} || true"))
    reader.stop()


def test_s3(reader, blocks, minio):
    graph, start = blocks
    (reader.folder / "orders.csv.gz").write_bytes(subprocess.check_output("gzip", input=ORDERS.encode()))
    signed = f"curl --fail --aws-sigv4 aws:amz:eu-west-1:s3 -u {minio}:{minio} -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
    reader.type(f"{signed} -T orders.csv.gz $AWS_ENDPOINT_URL/acme-landing/orders/2026/")
    reader.write("shop.toml", graph)
    reader.follow(start.replace("…", minio))
    until("the orders are in", lambda: reader.rows("select count(*) from orders") == [[2]])
    reader.stop()
    reader.type("weir verify s3://acme-backups/shop")
    assert ".parquet" in reader.type(f"{signed} $AWS_ENDPOINT_URL/acme-lake")


def test_scaling(reader, blocks, flink):
    [moving] = blocks
    reader.write("orders/january.csv", ORDERS)
    reader.type("weir init orders/ > shop.toml")
    moving = moving.replace("http://flink:8081", flink).replace("s3://jobs/shop", str(reader.folder / "state"))
    assert "running" in reader.follow(moving)[3].lower()
    assert "CREATE" in (reader.folder / "shop.sql").read_text()


def test_sql(reader, blocks):
    plan, windows = blocks
    reader.write("shop.toml", "tables.a.columns = 'k int, v int'\nviews.b.sql = 'select k, sum(v) from a group by k'")
    assert "".join(f"  {line}\n" for line in plan.splitlines()) in reader.type("weir explain shop.toml")

    reader.write("clicks.csv", "at,visitor,site\n2026-01-31 12:00:00,1,1\n")
    reader.run_once("sources.clicks = { type = 'file', path = 'clicks.csv' }")
    assert [reader.rows(f"select count(*) {line}") for line in windows.splitlines()] == [[[1]], [[6]], [[1]]]


def test_start(reader, blocks):
    files, sections, first_run, second_run = blocks
    reader.follow(files)
    reader.write("shop.toml", (reader.folder / "shop.toml").read_text().split("[views.")[0] + sections)
    reader.follow(first_run + second_run)


def test_time(reader, blocks):
    graph, recent = blocks
    reader.write("clicks/1.csv", "page,at\n/,2026-01-31 12:00:10\n/,2026-01-31 12:01:30\n")
    reader.write("calls.csv", "at\n2000-01-01 00:00:00\n2999-01-01 00:00:00\n")
    reader.run_once(
        f"{graph}\n[sources.calls]\ntype = 'file'\npath = 'calls.csv'\n[views.recent]\nsql = '''{recent}'''"
    )
    assert reader.rows("select * from per_minute") == [["2026-01-31T12:00:00", "/", 1]]
    assert reader.rows("select * from recent") == [[1]]


def test_types(reader, blocks):
    [sales] = blocks
    clicks = [{"page": {"kind": kind, "sku": "a", "price": 2}} for kind in ("sale", "view", "sale")]
    reader.write("clicks.json", "".join(json.dumps(click) + "\n" for click in clicks))
    reader.run_once("sources.clicks = { type = 'file', path = 'clicks.json', columns = 'page jsonb' }")
    assert reader.rows(sales) == [["a", "4"]]
