"""Pages, API reads and Slack's acknowledgements under 16 clients, on both databases and at two sizes."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from datetime import date, timedelta
from urllib.parse import parse_qs, urlsplit

import psycopg

from clouds.slack import Person, Workspace
from clouds.slack.people import signed
from harness.aws import AwsCloud
from harness.history import CONFIG, LEASES_A_DAY, PEOPLE, TEAMS, lease_id, sample_backup, write_history
from harness.postgres import new_database, own_postgres
from harness.process import until
from harness.sandboxes import SMALL_POOL
from harness.server import SQLITE, Api, Server, serving

SIZES = [(10_000, 200), (100_000, 2_000)]
CLIENTS, SECONDS = 16, 3
P99_TARGET, READS_TARGET = 20, 3_000
TYPING_PAUSE_MS = 100
READS = [
    ("/healthz", "/healthz"),
    ("API, one lease", "/api/v1/leases/{open}"),
    ("API, a receipt", "/api/v1/leases/{past}/receipt"),
    ("API, a list of 50", "/api/v1/leases"),
    ("API, a search", "/api/v1/leases?search=queue+{past}"),
    ("API, chargeback", "/api/v1/chargeback"),
    ("page, my leases", "/"),
    ("page, one lease", "/leases/{open}"),
    ("page, the form", "/new"),
]
ADMINS_READS = [
    ("admin, the pool", "/admin"),
    ("admin, a search", "/admin/leases?search=queue"),
    ("admin, the audit log", "/admin/audit"),
    ("admin, its older half", "/admin/audit?from=2020-01-01&to={halfway}"),
]

# Slack's commands are the only posts. One that is taken gets an empty reply, and one that is not gets a 200 too.
SHOW_BODIES = 'function response(status, headers, body) if body and body ~= "" then print("BODY " .. body) end end\n'

Request = tuple[str, str, dict[str, str]]  # path, body, headers


def wrk(server: Server, requests: list[Request], seconds: int = SECONDS, pause_ms: int = 0) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""

    def lua(path: str, body: str, headers: dict[str, str]) -> str:
        table = ", ".join(f'["{name}"] = "{value}"' for name, value in headers.items())
        return (
            f'wrk.format("POST", "{path}", {{{table}}}, "{body}")'
            if body
            else f'wrk.format("GET", "{path}", {{{table}}})'
        )

    assert shutil.which("wrk"), "wrk is missing: apt-get install wrk"
    script = server.folder / "wrk.lua"
    script.write_text(
        f"local all, turn = nil, 0\nfunction init() all = {{{', '.join(lua(*one) for one in requests)}}} end\n"
        "function request() turn = turn % #all + 1 return all[turn] end\n"
        + (f"function delay() return {pause_ms} end\n" if pause_ms else "")
        + (SHOW_BODIES if any(body for _, body, _ in requests) else "")
        + 'function done(total, latency) print(("RESULT %f %f %d"):format('
        "total.requests / total.duration * 1e6, latency:percentile(99) / 1e3, total.errors.status)) end\n"
    )
    command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}s", "-s", str(script), server.url]
    said, result = subprocess.check_output(command, text=True).split("RESULT")
    assert "BODY" not in said, f"a command was turned away: {said.partition('BODY')[2][:200]}"
    rate, slowest, errors = result.split()
    assert errors == "0", f"{errors} requests for {requests[0][0]} were refused"
    return float(rate), float(slowest)


def credentials(server: Server, person: str, *options: str) -> dict[str, str]:
    """Headers for both the API and the pages."""
    browser, form = Api(server), parse_qs(urlsplit(server.login_link(person, *options)).query)
    browser.post("/login/link", data=form, headers={"Origin": server.url})
    cookie = f"sandlot_session={browser.cookies['sandlot_session']}"
    return {"Authorization": f"Bearer {server.token(person)}", "Cookie": cookie}


def read(server: Server, past: int) -> Iterator[tuple[str, float, float]]:
    halfway = date.today() - timedelta(days=past // LEASES_A_DAY // 2)
    for reads, options in ((READS, []), (ADMINS_READS, ["--admin"])):
        headers = [credentials(server, person, *options) for person in PEOPLE]
        for name, path in reads:
            ids = [{"past": lease_id(team), "open": lease_id(past + team)} for team in range(TEAMS)]
            paths = [path.format(halfway=halfway, **own) for own in ids]
            requests = [(path, "", own) for path, own in zip(paths, headers, strict=True)]
            wrk(server, requests, seconds=1)  # opens the connections to the database, and warms its cache
            yield name, *wrk(server, requests)


def type_in_slack(
    server: Server, slack: Workspace, emails: list[str], texts: list[str], seconds: int = SECONDS
) -> tuple[float, float]:
    """Each command is a new one, and is really answered."""
    people, turns = [Person(slack, email) for email in emails], 2 * CLIENTS * seconds * 1000 // TYPING_PAUSE_MS
    commands = [people[turn % len(people)].command(texts[turn // len(people) % len(texts)]) for turn in range(turns)]
    rate, slowest = wrk(server, [signed("slash_commands", command) for command in commands], seconds, TYPING_PAUSE_MS)
    answers = [slack.responses[command["trigger_id"]].messages for command in commands]
    until("the commands are answered", 60, lambda: sum(map(len, answers)) >= 0.9 * rate * seconds)
    return rate, slowest


def run(aws: AwsCloud) -> Iterator[str]:
    sample, missed = sample_backup(aws), []
    with own_postgres() as postgres, Workspace() as slack:
        config = SMALL_POOL + CONFIG + slack.config()
        for (past, open), kind in ((size, kind) for size in SIZES for kind in ("SQLite", "PostgreSQL")):
            database = SQLITE if kind == "SQLite" else new_database(postgres.url)
            with serving(aws.organization(), config, database=database, env=slack.env, start=False) as server:
                write_history(server.folder / "history.jsonl", sample, past, open)
                server.run("restore", "history.jsonl")
                if kind == "PostgreSQL":  # or it would catch up on years of housekeeping during the run
                    with psycopg.connect(database, autocommit=True) as connection:
                        connection.execute("VACUUM ANALYZE").execute("CHECKPOINT")
                server.start()
                os.sync()
                time.sleep(5)
                yield f"{kind}, {past:,} past and {open:,} open leases"
                rows = [*read(server, past), ("Slack, a command", *type_in_slack(server, slack, PEOPLE, ["list"]))]
                for name, rate, slowest in rows:
                    yield f"  {name:22} {rate:8,.0f} a second, 99th percentile {slowest:5.1f} ms"
                    if slowest > P99_TARGET or (name == "API, one lease" and rate < READS_TARGET):
                        missed.append(f"{name} on {kind} at {past:,}")
    assert not missed, (
        f"the targets are {P99_TARGET} ms and {READS_TARGET:,} reads a second; missed by {'; '.join(missed)}"
    )
