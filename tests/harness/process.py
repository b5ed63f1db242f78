"""Child processes that stay on loopback, and waiting for what they do."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
SANDLOT = Path(os.environ.get("SANDLOT", ROOT / "target/debug/sandlot")).resolve()

T = TypeVar("T")


def until(what: str, seconds: float, probe: Callable[[], T | None], every: float = 0.1) -> T:
    """Wait for `probe` to give something true, and give it."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"not within {seconds:g} s: {what}"
        time.sleep(every)
    return found


def peak_megabytes(pid: int) -> float:
    """The most memory that a running process has held, on Linux. `getrusage` would count its parent's too."""
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0.0


def free_port() -> int:
    """The connection that is closed here keeps the system from giving the port to another test for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as free, socket.create_connection(free.getsockname()):
        free.accept()[0].close()
        return int(free.getsockname()[1])


def clean_environment() -> dict[str, str]:
    """This process's environment without the developer's own clouds, proxies and sandlot settings."""
    theirs = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "SANDLOT_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return {name: value for name, value in kept.items() if not name.upper().endswith("_PROXY")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def standin(module: str, *arguments: str) -> Iterator[str]:
    """Run `python -m MODULE`, which prints its URL as its first line, and give that URL."""
    command, env = [sys.executable, "-m", module, *arguments], clean_environment()
    with subprocess.Popen(command, cwd=TESTS, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            assert url, f"{module} did not start"
            threading.Thread(target=sys.stderr.writelines, args=[process.stdout], daemon=True).start()
            yield url
        finally:
            process.kill()
