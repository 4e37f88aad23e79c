"""psql and pgbench, as a person would use them."""

import signal
import subprocess
from pathlib import Path


def command(address: str, *options: str) -> list[str]:
    return ["psql", "--no-psqlrc", "--quiet", "--no-align", "--set=ON_ERROR_STOP=1", *options, address]


def attempt(address: str, script: str, *options: str) -> subprocess.CompletedProcess[str]:
    arguments = command(address, *options)
    return subprocess.run(arguments, input=script, capture_output=True, text=True, timeout=60, check=False)


def psql(address: str, script: str, *options: str) -> list[str]:
    done = attempt(address, script, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_relations_are_listed(address: str) -> None:
    table, view = "public|orders|table|ada", "public|spend|materialized view|ada"
    assert psql(address, r"\d", "--tuples-only") == [table, view]
    assert psql(address, r"\dt", "--tuples-only") == [table]
    assert psql(address, r"\dm", "--tuples-only") == [view]
    assert psql(address, r"\di", "--tuples-only") == ["public|orders_pkey|index|ada|orders"]
    assert psql(address, r"\dn", "--tuples-only") == ["public|ada"]
    for listing, first in [(r"\l", "shop|"), (r"\du", "ada|"), (r"\dt+ ord*", table)]:
        assert psql(address, listing, "--tuples-only")[0].startswith(first)


def test_a_relation_is_described(address: str) -> None:
    assert psql(address, r"\d orders")[2:] == [
        "id|bigint||not null|",
        "customer|text||not null|",
        "total|numeric(12,2)|||",
        "Indexes:",
        '    "orders_pkey" PRIMARY KEY, hash (id)',
    ]
    assert psql(address, r"\d+ spend")[-1].startswith("select customer, sum(total)")


def test_files_are_copied_in_and_out(address: str, tmp_path: Path) -> None:
    rows = 'id,customer,total\n1,"Lovelace, Ada",1.50\n2,Grace,\n'
    (tmp_path / "in.csv").write_text(rows)
    psql(address, rf"\copy orders from '{tmp_path}/in.csv' csv header")
    psql(address, rf"\copy (select * from orders order by id) to '{tmp_path}/out.csv' with (format csv, header)")
    assert (tmp_path / "out.csv").read_text() == rows
    script = "copy orders from stdin;\n3\tGrace\t2\n\\.\nselect total from spend where customer = 'Grace';"
    assert psql(address, script, "--tuples-only") == ["2.00"]


def test_an_error_is_pointed_at(address: str) -> None:
    assert attempt(address, "select totl from spend").stderr.splitlines()[1:] == [
        "LINE 1: select totl from spend",
        "               ^",
        "HINT:  did you mean `total`?",
    ]
    assert "password authentication failed" in attempt(f"{address} password=wrong", "").stderr


def test_ctrl_c_drops_a_view_that_is_being_built(address: str) -> None:
    psql(address, "insert into orders values (1, 'Ada', 1)")
    create = "--command=create materialized view slow with (backfill_rate_limit = 0) as select * from orders"
    with subprocess.Popen(command(address, create), stderr=subprocess.PIPE, text=True) as creating:
        assert creating.stderr
        assert "0 of 1 rows" in creating.stderr.readline()
        creating.send_signal(signal.SIGINT)
        assert "cancelled" in creating.stderr.read()
    assert psql(address, "show views", "--tuples-only") == ["spend"]


def test_pgbench_in_each_protocol(address: str, tmp_path: Path) -> None:
    psql(address, "insert into orders values (1, 'Ada', 0)")
    (tmp_path / "script").write_text(
        "\\set id 1\nupdate orders set total = total + 1 where id = :id;\nselect total from orders where id = :id;"
    )
    for protocol in ["simple", "extended", "prepared"]:
        options = ["--no-vacuum", f"--protocol={protocol}", "--client=4", "--transactions=10", "--file=script"]
        subprocess.run(["pgbench", *options, address], cwd=tmp_path, check=True, capture_output=True, timeout=60)
    assert psql(address, "select total from spend", "--tuples-only") == ["120.00"]
