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


class Postgres:
    """A server of its own, which can be stopped and started again."""

    def __init__(self, folder: str, durable: bool) -> None:
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.folder, port = folder, free_port()
        self.url = f"postgres://postgres@127.0.0.1:{port}/postgres"
        self.options = [
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
            "-N",
            "400",
            *["-F"] * (not durable),
        ]
        if self.user:
            shutil.chown(folder, self.user)
        initdb = [str(programs() / "initdb"), "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8"]
        subprocess.run(
            [*initdb, "--no-locale", "data"], cwd=folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self) -> None:
        command = [str(programs() / "postgres"), *self.options]
        self.process = subprocess.Popen(command, cwd=self.folder, user=self.user, stderr=subprocess.DEVNULL)
        until("PostgreSQL answers", 120, lambda: answers(self.url))

    def crash(self) -> None:
        """Stops with no checkpoint, so that the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


@contextlib.contextmanager
def own_postgres(durable: bool = False) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="sandlot-postgres-") as folder:
        server = Postgres(folder, durable)
        try:
            server.start()
            yield server
        finally:
            server.crash()


@contextlib.contextmanager
def postgres() -> Iterator[str]:
    """The URL of a server on which databases can be created: the one in the environment, or else a new one."""
    if VARIABLE in os.environ:
        yield os.environ[VARIABLE]
        return
    with own_postgres() as server:
        yield server.url


def new_database(server: str) -> str:
    name = f"sandlot_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(server)._replace(path=name).geturl()


if __name__ == "__main__":
    with postgres() as address:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {VARIABLE: address}))
