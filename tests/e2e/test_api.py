"""The REST API's answers to bad input, and to input as people really send it."""

import pytest

from harness.server import REQUEST, Api

# Nothing is ever approved, so no account is made.
WAITING = """
[aws]
pool_size = 0

[templates.quick]
approval = { always = true }
"""


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve(WAITING)


@pytest.fixture(scope="module")
def ada(server):
    return server.api()


BAD_FIELDS = {
    "team": ["paymnts", 7, ["payments"], "\0"],
    "template": ["nope", "", None, {}],
    "budget": [0, -5, 101, 1e300, 10**30, "lots", "12,50", "€20", 0.001, True, [], "NaN"],
    "duration": ["0s", "-1h", "9h", "99999999999999d", "soon", 4, "1 month", {}],
    "purpose": ["x" * 501, 5],
    "heartbeat": ["1s"],
    "budgett": [5],
}


def test_each_bad_field_is_named_and_nothing_changes(ada):
    before = ada.json("GET", "/api/v1/leases")
    for field, values in BAD_FIELDS.items():
        for value in values:
            reply = ada.post("/api/v1/leases", json=REQUEST | {field: value})
            assert (reply.status_code, reply.json().get("field")) == (422, field), f"{field}={value!r}: {reply.text}"
            assert reply.headers["Content-Type"] == "application/problem+json"
    assert "did you mean payments?" in ada.post("/api/v1/leases", json=REQUEST | {"team": "paymnts"}).text
    assert ada.post("/api/v1/leases", json={}).json()["field"] == "template"
    assert ada.json("GET", "/api/v1/leases") == before


def test_bad_bodies_are_refused(ada):
    nested = b'{"purpose":' + b"[" * 30_000 + b"]" * 30_000 + b"}"
    for body, status in [(b'{"team": ', 400), (b"[]", 400), (b"\xff\xfe", 400), (nested, 400), (b" " * 70_000, 413)]:
        reply = ada.post("/api/v1/leases", data=body)
        assert reply.status_code == status and reply.json()["detail"].startswith("body: "), reply.text
    for query in ["limit=0", "limit=x", "state=lost", "cursor=abc", "open=maybe"]:
        assert ada.get(f"/api/v1/leases?{query}").json()["field"] == query.split("=")[0]
    for path in ["/api/v1/leases/%00", "/api/v1/leases/%ff", "/api/v2/leases"]:
        assert ada.get(path).json()["status"] == 404
    assert ada.delete("/api/v1/leases").json()["status"] == 405


def test_input_is_read_as_people_send_it(ada):
    body = (
        '\ufeff{"template": " Quick", "duration": "2 Hours", "budget": "$20.50", "purpose": "a\\r\\n\\u001b[2Jb"}\r\n'
    )
    reply = ada.post("/api/v1/leases", data=body.encode())
    lease = reply.json()
    assert (reply.status_code, reply.headers["Location"]) == (201, f"/api/v1/leases/{lease['id']}")
    assert [lease[key] for key in ("team", "duration", "budget", "purpose")] == ["payments", "2h", 20.5, "a [2Jb"]
    assert ada.json("GET", f"/api/v1/leases/{lease['id'].upper()}")["id"] == lease["id"]


def test_an_idempotency_key_acts_once_and_pages_do_not_overlap(ada):
    first, again = (ada.post("/api/v1/leases", json=REQUEST, headers={"Idempotency-Key": "k"}).json() for _ in range(2))
    assert first["id"] == again["id"]
    made = [first["id"], *(ada.ask()["id"] for _ in range(4))]
    seen, cursor = [], ""
    while cursor is not None:
        page = ada.json("GET", f"/api/v1/leases?limit=2&cursor={cursor}")
        seen, cursor = seen + [lease["id"] for lease in page["items"]], page["next"]
    assert seen[:5] == made[::-1] and len(seen) == len(set(seen))


def test_tokens_are_listed_and_revoked_on_the_server(server):
    token = server.token(" Bo@Example.com ", "--label", "laptop", "--teams", "search")
    assert Api(server, token).json("GET", "/api/v1/me")["teams"] == ["search"]
    (row,) = [line for line in server.run("token", "list").stdout.splitlines() if "laptop" in line]
    server.run("token", "revoke", row.split()[0])
    assert Api(server, token).get("/api/v1/me").status_code == 401
    assert "in no team" in server.run("token", "create", "stranger@example.com").stderr


@pytest.mark.one_database
def test_guessing_and_hammering_are_slowed_without_locking_others_out(server, ada):
    guesser, bo = Api(server, "sandlot_guess"), server.api("bo@example.com")
    assert any(guesser.get("/api/v1/me").status_code == 429 for _ in range(3000))
    refusal = next(reply for _ in range(5000) if (reply := bo.post("/api/v1/leases", data=b"[")).status_code == 429)
    assert refusal.headers["Retry-After"] == "1" and ada.get("/api/v1/me").ok
