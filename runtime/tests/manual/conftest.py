"""A reader for each test, the blocks of its page, and the servers that some pages speak of."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile

import flink_cluster
import pytest
from flink_cluster import LOOPBACK, free_port

import pages
from reader import Reader

# A shell starts a background job with Ctrl-C ignored. The reader's commands would inherit that, but not a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    reader.stop()


@pytest.fixture
def blocks(request):
    """Those of the page that the test is named for. It unpacks them, so a new block fails it."""
    return pages.blocks(request.node.name.removeprefix("test_"))


@pytest.fixture
def minio(reader):
    """The key of a server that has the buckets of s3.md, which is its secret too."""
    address, key, home = f"{LOOPBACK}:{free_port()}", "weir-test-key", reader.folder / ".minio"
    for bucket in ("weir", "landing", "lake", "backups"):
        (home / f"data/acme-{bucket}").mkdir(parents=True)
    settings = {"ROOT_USER": key, "ROOT_PASSWORD": key, "UPDATE": "off", "BROWSER": "off"}
    environment = reader.environment | {f"MINIO_{name}": value for name, value in settings.items()}
    command = ["minio", "server", "--quiet", "--address", address, "--certs-dir", home / "certs", home / "data"]
    with subprocess.Popen(command, env=environment) as server:
        try:
            reader.environment["AWS_ENDPOINT_URL"] = f"http://{address}"
            reader.type(f"curl --fail --retry 60 --retry-delay 1 --retry-all-errors {address}/minio/health/cluster")
            yield key
            reader.stop()
        finally:
            server.terminate()


@pytest.fixture
def postgres(reader):
    """The port of a server, which the reader's PostgreSQL programs use."""
    home, port = tempfile.mkdtemp(), free_port()
    # The server will not run as root.
    owner = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else os.geteuid()
    shutil.chown(home, owner)

    def server(*command):
        subprocess.run([*command, "--pgdata", "data"], cwd=home, user=owner, env=reader.environment, check=True)

    options = f"-h {LOOPBACK} -p {port} -k {home} -c wal_level=logical -c fsync=off"
    server("initdb", "--auth", "trust", "--username", "ada", "--no-sync")
    server("pg_ctl", "start", "--log", "log", "--options", options)
    reader.environment |= {"PGHOST": LOOPBACK, "PGPORT": str(port), "PGUSER": "ada", "USER": "ada"}
    yield port
    server("pg_ctl", "stop", "--mode", "immediate")
    shutil.rmtree(home)


@pytest.fixture
def flink(reader, tmp_path_factory):
    """The URL of a cluster."""
    settings = {"taskmanager.numberOfTaskSlots": 1, "taskmanager.memory.process.size": "2g"}
    with flink_cluster.started(tmp_path_factory.mktemp("flink"), settings) as cluster:
        yield f"http://{LOOPBACK}:{cluster.port}"
        reader.stop()
