"""A throwaway PostgreSQL. `python -m harness.postgres COMMAND...` runs a command with one."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from .process import free_port, until

VARIABLE = "SANDLOT_TEST_POSTGRES"


def programs() -> Path:
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not found:
        raise SystemExit("PostgreSQL is missing: apt-get install postgresql, or brew install postgresql")
    return Path(found).resolve().parent


def answers(url: str) -> bool:
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@contextlib.contextmanager
def postgres() -> Iterator[str]:
    """The URL of a server on which databases can be created: the one in the environment, or else a new one."""
    if VARIABLE in os.environ:
        yield os.environ[VARIABLE]
        return
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="sandlot-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        options = ["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "data"]
        subprocess.run([programs() / "initdb", *options], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        port = free_port()
        options = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-N", "400"]
        with subprocess.Popen(
            [programs() / "postgres", *options], cwd=folder, user=user, stderr=subprocess.DEVNULL
        ) as server:
            try:
                url = f"postgres://postgres@127.0.0.1:{port}/postgres"
                until("PostgreSQL answers", 120, lambda: answers(url))
                yield url
            finally:
                server.send_signal(signal.SIGQUIT)


def new_database(server: str) -> str:
    name = f"sandlot_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(server)._replace(path=name).geturl()


if __name__ == "__main__":
    with postgres() as address:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {VARIABLE: address}))
