"""Shows that the simulation can fail: breaks each guard in turn, in a copy, and expects a broken promise."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "target/guards"
LEASES = 1_500

# What the guard does, its file under services/, its text, and the same with the guard gone.
GUARDS = [
    ("a lent sandbox leaves the shelf", "core/src/pool.rs", "free.retain(|&other| other != index);", ""),
    (
        "only a ready sandbox is lent",
        "core/src/pool.rs",
        "let ready = sandbox.state == SandboxState::Ready &&",
        "let ready = sandbox.id.is_some() &&",
    ),
    ("history binds a sandbox", "core/src/pool.rs", "history.team == demand.team && history.tier", "history.tier"),
    ("the pool has a cap", "core/src/pool.rs", ".saturating_sub(in_all)", ""),
    ("a failed listing is not clean", "core/src/report.rs", " || !self.unknown.is_empty()", ""),
    ("a pending delete is not clean", "core/src/report.rs", "self.pending.is_empty() && ", ""),
    ("a spent budget freezes", "core/src/lease/budget.rs", "if spent >= self.budget {", "if false {"),
    (
        "grace keeps the work",
        "control/src/reconciler/lending.rs",
        "=> self.hold_shut(&tenancy)",
        "=> self.wipe_lease(&tenancy)",
    ),
    ("a freeze shuts the tenant out", "control/src/reconciler/lending.rs", "if shuts { cloud", "if false { cloud"),
    (
        "a wipe is done twice",
        "control/src/reconciler/wiping.rs",
        "{ SandboxState::Settling }",
        "{ SandboxState::Preparing }",
    ),
    ("a hold stops a wipe", "control/src/brake.rs", "if sandbox.hold.is_some() {", "if false {"),
    (
        "only an active lease gives access",
        "control/src/actor.rs",
        "tenant && state == LeaseState::Active",
        "tenant && state.holds_work()",
    ),
    (
        "nobody approves their own request",
        "control/src/approvals.rs",
        "require(!actor.is_party(&lease),",
        "require(true,",
    ),
    ("a team's open leases are limited", "control/src/requests.rs", "self.check_open_leases(lease).await?;", ""),
    (
        "a message is kept until delivered",
        "control/src/reconciler/deliver.rs",
        "return Err(Error::Conflict(why));",
        "drop(why);",
    ),
    ("a dead worker's claim runs out", "control/src/reconciler/mod.rs", "now + lasts, room", "now + Span::MAX, room"),
]


def simulate(leases: int) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"CARGO_TARGET_DIR": str(COPY / "target"), "RUST_BACKTRACE": "0"}
    build = ["cargo", "build", "--quiet", "--package", "sandlot-tests", "--bin", "simulate"]
    built = subprocess.run(build, cwd=COPY, env=env, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return subprocess.run([COPY / "target/debug/simulate", str(leases)], env=env, capture_output=True, text=True)


def main() -> int:
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)
    assert simulate(100).returncode == 0, "the simulation fails with every guard in place"
    missed = 0
    for guard, name, whole, broken in GUARDS:
        file = COPY / "services" / name
        source = file.read_text()
        assert source.count(whole) == 1, f"{name} no longer has {whole!r} exactly once"
        file.write_text(source.replace(whole, broken))
        run = simulate(LEASES)
        file.write_text(source)
        missed += run.returncode == 0
        finding = re.sub(r"\s+", " ", run.stderr)[:110] if run.returncode else "NOT NOTICED"
        print(f"{guard}: {finding}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
