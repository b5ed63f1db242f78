"""Pages and API reads under 16 clients, beside /healthz, on both databases and at two sizes."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from harness.aws import AwsCloud
from harness.postgres import new_database, own_postgres
from harness.sandboxes import SMALL_POOL, strict_organization
from harness.server import SQLITE, Api, Server, serving

SIZES = [(10_000, 200), (100_000, 2_000)]
TEAMS, CLIENTS, SECONDS = 20, 16, 3
P99_TARGET, READS_TARGET = 20, 3_000
# One person each, so that no client meets its own rate limit.
PEOPLE = [f"p{number}@example.com" for number in range(TEAMS)]
CONFIG = "".join(f'\n[teams.t{number}]\nmembers = ["{person}"]' for number, person in enumerate(PEOPLE))

Json = dict[str, Any]


def samples(aws: AwsCloud) -> list[Json]:
    """The backup of an installation that has really run one lease to its end, and has one active."""
    with serving(strict_organization(aws), SMALL_POOL) as server:
        ada = server.api()
        past = ada.lease()
        ada.act(past, "end")
        ada.wait(past, "ended")
        ada.lease(duration="8h")
        server.run("backup", "sample.jsonl")
        return [json.loads(line) for line in (server.folder / "sample.jsonl").read_text().splitlines()]


def write_history(file: Path, sample: list[Json], past: int, open: int) -> None:
    """Copies of the two leases, with their events and notes, spread over the teams. None has a job."""
    rows = [line["row"] for line in sample[1:-1]]
    ids = {row["values"]["state"]: row["values"]["id"] for row in rows if row["table"] == "leases"}
    wanted = [
        row for row in rows if row["table"] in ("leases", "events", "charges") or row["values"].get("name") == "meter"
    ]
    models = {state: [json.dumps({"row": row}) for row in wanted if id in json.dumps(row)] for state, id in ids.items()}
    written = 0
    with file.open("w") as out:
        print(json.dumps(sample[0]), file=out)
        for number in range(past + open):
            state = "ended" if number < past else "active"
            for model in models[state]:
                written += 1
                line = model.replace(ids[state], f"x{number:09}").replace("payments", f"t{number % TEAMS}")
                line = line.replace("ada@example.com", PEOPLE[number % TEAMS])
                print(re.sub(r'"number": \d+', f'"number": {written}', line), file=out)
        print(json.dumps({"end": {"rows": written}}), file=out)


def wrk(server: Server, requests: list[tuple[str, dict[str, str]]]) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""

    def lua(path: str, headers: dict[str, str]) -> str:
        table = ", ".join(f'["{name}"] = "{value}"' for name, value in headers.items())
        return f'wrk.format("GET", "{path}", {{{table}}})'

    script = server.folder / "wrk.lua"
    script.write_text(
        f"local all, turn = nil, 0\nfunction init() all = {{{', '.join(lua(*one) for one in requests)}}} end\n"
        "function request() turn = turn % #all + 1 return all[turn] end\n"
        'function done(total, latency) print(("RESULT %f %f %d"):format('
        "total.requests / total.duration * 1e6, latency:percentile(99) / 1e3, total.errors.status)) end\n"
    )
    command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{SECONDS}s", "-s", str(script), server.url]
    rate, slowest, errors = subprocess.check_output(command, text=True).split("RESULT")[1].split()
    assert errors == "0", f"{errors} requests for {requests[0][0]} were refused"
    return float(rate), float(slowest)


def measure(server: Server, past: int) -> Iterator[tuple[str, float, float]]:
    tokens = [{"Authorization": f"Bearer {server.token(person)}"} for person in PEOPLE]
    cookies = []
    for person in PEOPLE:
        browser, form = Api(server), parse_qs(urlsplit(server.login_link(person)).query)
        browser.post("/login/link", data=form, headers={"Origin": server.url})
        cookies.append({"Cookie": f"sandlot_session={browser.cookies['sandlot_session']}"})
    reads = [
        ("/healthz", "/healthz", tokens),
        ("API, one lease", "/api/v1/leases/{open}", tokens),
        ("API, a receipt", "/api/v1/leases/{past}/receipt", tokens),
        ("API, a list of 50", "/api/v1/leases", tokens),
        ("page, my leases", "/", cookies),
        ("page, one lease", "/leases/{open}", cookies),
        ("page, the form", "/new", cookies),
    ]
    for name, path, headers in reads:
        paths = [path.format(past=f"x{team:09}", open=f"x{past + team:09}") for team in range(TEAMS)]
        yield name, *wrk(server, list(zip(paths, headers, strict=True)))


def run(aws: AwsCloud) -> Iterator[str]:
    assert shutil.which("wrk"), "wrk is missing: apt-get install wrk"
    sample, missed = samples(aws), []
    with own_postgres() as postgres:
        for (past, open), kind in ((size, kind) for size in SIZES for kind in ("SQLite", "PostgreSQL")):
            database = SQLITE if kind == "SQLite" else new_database(postgres.url)
            with serving(aws.organization(), SMALL_POOL + CONFIG, database=database, start=False) as server:
                write_history(server.folder / "history.jsonl", sample, past, open)
                server.run("restore", "history.jsonl")
                server.start()
                time.sleep(5 + open / 100)
                yield f"{kind}, {past:,} past and {open:,} open leases"
                for name, rate, slowest in measure(server, past):
                    yield f"  {name:22} {rate:8,.0f} a second, 99th percentile {slowest:5.1f} ms"
                    if slowest > P99_TARGET or (name == "API, one lease" and rate < READS_TARGET):
                        missed.append(f"{name} on {kind} at {past:,}")
    assert not missed, (
        f"the targets are {P99_TARGET} ms and {READS_TARGET:,} reads a second; missed by {'; '.join(missed)}"
    )
