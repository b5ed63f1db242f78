-- Runs unchanged on SQLite and PostgreSQL. Times are Unix milliseconds and money is millionths of a dollar.
-- A `record` column holds the whole row as JSON; the columns beside it are copies to search by.

-- Every writing transaction updates this row first, so that writers take turns on both databases.
CREATE TABLE write_lock (turns BIGINT NOT NULL);
INSERT INTO write_lock (turns) VALUES (0);

CREATE TABLE leases (
    id          TEXT PRIMARY KEY,
    number      BIGINT NOT NULL UNIQUE,
    team        TEXT NOT NULL,
    cloud       TEXT NOT NULL,
    state       TEXT NOT NULL,
    owner       TEXT NOT NULL,
    requester   TEXT NOT NULL,
    lease_key   TEXT,
    batch       TEXT,
    guest       TEXT,
    sandbox_key TEXT,
    commitment  BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    -- The largest BIGINT while the lease is open, so that "open or ended since" is one range.
    ended_at    BIGINT NOT NULL,
    -- When it will be wiped if nobody steps in. Null for a lease of a batch, and once the wipe is held or begun.
    wipe_at     BIGINT,
    proposal    TEXT,
    -- What it can be found by, each word after a space.
    words       TEXT NOT NULL DEFAULT '',
    record      TEXT NOT NULL
);
CREATE INDEX leases_by_team ON leases (team, number);
CREATE INDEX leases_by_team_end ON leases (team, ended_at, number);
CREATE INDEX leases_by_end ON leases (ended_at, number);
CREATE INDEX leases_by_state ON leases (state, number);
CREATE INDEX leases_by_owner ON leases (owner, number);
CREATE INDEX leases_by_owner_end ON leases (owner, ended_at, number);
CREATE INDEX leases_by_requester ON leases (requester, number);
CREATE INDEX leases_by_requester_end ON leases (requester, ended_at, number);
CREATE INDEX leases_by_key ON leases (lease_key, requester, number) WHERE lease_key IS NOT NULL;
CREATE INDEX leases_by_sandbox ON leases (sandbox_key, ended_at);
CREATE INDEX leases_by_wipe ON leases (wipe_at) WHERE wipe_at IS NOT NULL;
CREATE INDEX leases_by_proposal ON leases (number) WHERE proposal IS NOT NULL;
CREATE INDEX leases_by_guest ON leases (guest, number) WHERE guest IS NOT NULL;
CREATE INDEX leases_by_batch ON leases (batch, number) WHERE batch IS NOT NULL;

-- The first bytes of each of those words, in hex.
CREATE TABLE lease_words (
    word   TEXT NOT NULL,
    number BIGINT NOT NULL,
    PRIMARY KEY (word, number)
);

CREATE TABLE idempotency_keys (
    actor    TEXT NOT NULL,
    name     TEXT NOT NULL,
    request  TEXT NOT NULL,
    lease_id TEXT NOT NULL,
    PRIMARY KEY (actor, name)
);

CREATE TABLE sandboxes (
    sandbox_key TEXT PRIMARY KEY,
    cloud       TEXT NOT NULL,
    id          TEXT UNIQUE,
    -- Unique, so that the database itself refuses one lease in two sandboxes.
    lease_id    TEXT UNIQUE,
    -- The team of that lease.
    team        TEXT,
    state       TEXT NOT NULL,
    -- 0 where it waits for an admin, else 1.
    untroubled  BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    -- The largest BIGINT until it is closed.
    closed_at   BIGINT NOT NULL,
    record      TEXT NOT NULL
);
CREATE INDEX sandboxes_by_cloud ON sandboxes (cloud, closed_at, team, state);
CREATE INDEX sandboxes_by_trouble ON sandboxes (cloud, closed_at, untroubled, created_at, sandbox_key);

CREATE TABLE jobs (
    kind          TEXT NOT NULL,
    subject       TEXT NOT NULL,
    -- While claimed: when the claim runs out.
    due_at        BIGINT NOT NULL,
    -- Set while claimed: the earliest time that it has been woken for since.
    woken_for     BIGINT,
    version       TEXT NOT NULL,
    failures      BIGINT NOT NULL,
    last_error    TEXT,
    PRIMARY KEY (kind, subject)
);
CREATE INDEX jobs_by_time ON jobs (due_at);
CREATE INDEX jobs_by_failures ON jobs (failures) WHERE failures > 0;

CREATE TABLE notes (
    scope TEXT NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, name)
);

-- The audit log. Rows are only ever added.
CREATE TABLE events (
    number   BIGINT PRIMARY KEY,
    at       BIGINT NOT NULL,
    actor    TEXT NOT NULL,
    via      TEXT NOT NULL,
    kind     TEXT NOT NULL,
    team     TEXT,
    lease_id TEXT,
    record   TEXT NOT NULL
);
CREATE INDEX events_by_lease ON events (lease_id, number);
CREATE INDEX events_by_team ON events (team, number);
CREATE INDEX events_by_actor ON events (actor, number);
CREATE INDEX events_by_via ON events (via, number);
CREATE INDEX events_by_kind ON events (kind, number);

-- Turns dates into a range of numbers, which an index on `at` cannot: clocks may go back. `day` counts from 1970.
CREATE TABLE event_days (
    day          BIGINT PRIMARY KEY,
    first_number BIGINT NOT NULL,
    last_number  BIGINT NOT NULL
);

CREATE TABLE outbox (
    stream       TEXT NOT NULL,
    event_number BIGINT NOT NULL,
    PRIMARY KEY (stream, event_number)
);

CREATE TABLE charges (
    lease_id TEXT NOT NULL,
    month    TEXT NOT NULL,
    cost     BIGINT NOT NULL,
    billed   BIGINT NOT NULL,
    PRIMARY KEY (lease_id, month)
);

-- The sums of `charges`.
CREATE TABLE team_charges (
    month  TEXT NOT NULL,
    team   TEXT NOT NULL,
    leases BIGINT NOT NULL,
    cost   BIGINT NOT NULL,
    billed BIGINT NOT NULL,
    PRIMARY KEY (month, team)
);

CREATE TABLE people (
    name    TEXT PRIMARY KEY,
    subject TEXT UNIQUE,
    record  TEXT NOT NULL
);

-- Their groups at their last sign-in.
CREATE TABLE memberships (
    group_name TEXT NOT NULL,
    person     TEXT NOT NULL,
    seen_at    BIGINT NOT NULL,
    PRIMARY KEY (person, group_name)
);
CREATE INDEX memberships_by_group ON memberships (group_name, seen_at);

-- API tokens, browser sessions and login links. Only a hash of each secret is kept.
CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    holder     TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    record     TEXT NOT NULL
);
CREATE INDEX tokens_by_holder ON tokens (holder);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

-- What interfaces have received lately, so that a repeat acts once. Too short-lived to back up.
CREATE TABLE deliveries (
    digest TEXT PRIMARY KEY,
    at     BIGINT NOT NULL
);
CREATE INDEX deliveries_by_time ON deliveries (at);
