"""A long history, made by copying what two real leases left in a backup."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from .aws import AwsCloud, Json
from .sandboxes import SMALL_POOL, strict_organization
from .server import serving

TEAMS, LEASES_A_DAY, DAY_MS = 20, 100, 86_400_000
# One person each, so that no client meets its own rate limit.
PEOPLE = [f"p{number}@example.com" for number in range(TEAMS)]
CONFIG = "".join(f'\n[teams.t{number}]\nmembers = ["{person}"]' for number, person in enumerate(PEOPLE))


def lease_id(number: int) -> str:
    return f"x{number:09}"


def sample_backup(aws: AwsCloud) -> list[Json]:
    """Of an installation that has run one lease to its end, and has one active."""
    with serving(strict_organization(aws), SMALL_POOL + CONFIG) as server:
        ada = server.api()
        past = ada.lease()
        ada.act(past, "end")
        ada.wait(past, "ended")
        ada.lease(duration="8h")
        server.run("backup", "sample.jsonl")
        return [json.loads(line) for line in (server.folder / "sample.jsonl").read_text().splitlines()]


def copies(sample: list[Json], past: int, open: int) -> Iterator[Json]:
    """The two leases, with their events and notes and the open one's sandbox, spread over the teams. None has a job."""
    rows = [line["row"] for line in sample[1:-1]]
    leases = {row["values"]["state"]: row["values"] for row in rows if row["table"] == "leases"}
    ids, sandbox = {state: lease["id"] for state, lease in leases.items()}, json.loads(leases["active"]["record"])

    def is_about(state: str, row: Json) -> bool:
        if row["table"] == "sandboxes":
            return bool(row["values"]["lease_id"] == ids[state])
        return ids[state] in json.dumps(row) and (
            row["table"] in ("leases", "events") or row["values"].get("name") == "meter"
        )

    models = {state: [json.dumps(row) for row in rows if is_about(state, row)] for state in ids}
    # Without it the teams would seem to have changed, and every lease would be checked against its cloud.
    yield from (row for row in rows if row["table"] == "notes" and row["values"]["name"] == "teams")
    written, months, days = 0, Counter[tuple[str, str]](), dict[int, list[int]]()
    for number in range(past + open):
        state, team = "ended" if number < past else "active", number % TEAMS
        age = (past + open - number) // LEASES_A_DAY
        months[str(date.today() - timedelta(days=age))[:7], f"t{team}"] += 1
        for model in models[state]:
            written += 1
            line = model.replace(ids[state], lease_id(number)).replace("payments", f"t{team}")
            line = line.replace(sandbox["sandbox_key"], f"k{number:09}").replace(sandbox["sandbox_id"], f"{number:012}")
            line = line.replace("ada@example.com", PEOPLE[team]).replace(" ada ", f" p{team} ")
            row = json.loads(re.sub(r'("number\\?":) ?\d+', rf"\1 {written}", line))
            if row["table"] == "events":
                row["values"]["at"] -= age * DAY_MS
                days.setdefault(row["values"]["at"] // DAY_MS, []).append(written)
            yield row
            for word in row["values"].get("words", "").split():
                yield {"table": "lease_words", "values": {"word": word.encode()[:16].hex(), "number": written}}
    for day, numbers in days.items():
        yield {"table": "event_days", "values": {"day": day, "first_number": numbers[0], "last_number": numbers[-1]}}
    for (month, name), count in months.items():
        sums = {"leases": count, "cost": count * 3_500_000, "billed": count * 3_000_000}
        yield {"table": "team_charges", "values": {"month": month, "team": name} | sums}


def write_history(file: Path, sample: list[Json], past: int, open: int) -> None:
    rows = 0
    with file.open("w") as out:
        print(json.dumps(sample[0]), file=out)
        for row in copies(sample, past, open):
            rows += 1
            print(json.dumps({"row": row}), file=out)
        print(json.dumps({"end": {"rows": rows}}), file=out)
