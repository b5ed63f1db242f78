"""Programs that the tests need and Debian does not have, from conda-forge."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandlot" / "programs"


def conda_prefix(name: str, *packages: str) -> Path:
    """A folder with `packages` installed in it, made on first use."""
    prefix = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            assert shutil.which("micromamba"), f"{name} is missing: install micromamba, which fetches it"
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True)
            (prefix / "complete").touch()
    return prefix


def program(name: str, package: str = "") -> str:
    return shutil.which(name) or str(conda_prefix(name, package or name) / "bin" / name)
