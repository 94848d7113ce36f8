"""Running one check under its deadline, and keeping what it leaves."""

from __future__ import annotations

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from select import select
from typing import Any

PROGRAMS = Path(__file__).resolve().parent / "programs"
MIB = 1 << 20


class Unavailable(Exception):
    """The machine lacks what a check needs."""


class Wrong(Exception):
    """A check cannot go on."""


@dataclass
class Check:
    function: Callable[[Trial], str]
    seconds: int
    shares: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")


@dataclass
class Profiled:
    report: dict[str, Any]
    # The last line of JSON that the program printed.
    result: Any

    def row(self, table: str, key: str, start: str) -> Any:
        for row in self.report[table]:
            if row[key].startswith(start):
                return row
        raise Wrong(f"{table} has no {start}; notices: {self.notices}")

    def kernel(self, start: str) -> Any:
        return self.row("kernels", "display_name", start)

    @property
    def notices(self) -> str:
        return " ".join(self.report["run"]["notices"])

    @property
    def launches(self) -> int:
        return sum(kernel["total_executions"] for kernel in self.report["kernels"])

    @property
    def findings(self) -> list[str]:
        return [finding["kind"] for finding in self.report["findings"]]


@dataclass
class Trial:
    """One run of a check. A wrong figure is noted, and the check goes on."""

    binary: str
    folder: Path
    deadline: float
    soak_kernels: int
    faults: list[str] = field(default_factory=list)
    commands: int = 0

    def expect(self, what: str, found: object, wanted: object) -> None:
        if found != wanted:
            self.faults.append(f"{what} is {found!r}, and should be {wanted!r}")

    def expect_near(self, what: str, found: float | None, wanted: float, share: float) -> None:
        if found is None or abs(found - wanted) > share * wanted:
            self.faults.append(f"{what} is {found}, and should be within {share:.0%} of {wanted}")

    def expect_whole(self, run: Profiled) -> None:
        self.expect("the loss", {kind: n for kind, n in run.report["run"]["lost"].items() if n}, {})
        self.expect("the notices", run.notices, "")

    def run(self, *command: str, status: int = 0, **variables: str) -> str:
        self.commands += 1
        stem = self.folder / str(self.commands)
        with open(f"{stem}.out", "w") as out, open(f"{stem}.err", "w") as err:
            child = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | variables,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            ended = child.wait(max(self.deadline - time.monotonic(), 0))
        except BaseException:
            # The whole group, or a workload that hangs would keep the GPU.
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            raise
        if ended != status:
            raise Wrong(f"{' '.join(command)} ended with {ended}; see {stem}.err")
        return Path(f"{stem}.out").read_text(errors="replace")

    @contextmanager
    def talk(self, *command: str, **variables: str) -> Iterator[Callable[[], Any]]:
        """Starts a program, and gives a function that sends it a line and reads its JSON."""
        self.commands += 1
        with open(self.folder / f"{self.commands}.err", "w") as err:
            child = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=err,
                bufsize=0,
                start_new_session=True,
            )

        def ask() -> Any:
            assert child.stdin and child.stdout
            child.stdin.write(b"\n")
            if not select([child.stdout], [], [], max(self.deadline - time.monotonic(), 0))[0]:
                raise Wrong(f"{' '.join(command)} gave no answer in time")
            return json.loads(child.stdout.readline())

        try:
            yield ask
        finally:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    def bare(self, *command: str, **variables: str) -> Any:
        return result_of(self.run(*command, status=0, **variables))

    def profile(
        self,
        *command: str,
        options: tuple[str, ...] = (),
        status: int = 0,
        dump: bool = True,
        **variables: str,
    ) -> Profiled:
        file = f"{self.commands + 1}.kscope"
        variables |= {"KERNELSCOPE_CUPTI_DUMP": str(self.folder)} if dump else {}
        printed = self.run(
            self.binary, "run", "-o", file, *options, "--", *command, status=status, **variables
        )
        return Profiled(self.report(file), result_of(printed))

    def report(self, file: str) -> Any:
        return json.loads(self.run(self.binary, "report", file, "--format", "json"))


def result_of(printed: str) -> Any:
    lines = [line for line in printed.splitlines() if line.startswith("{")]
    return json.loads(lines[-1]) if lines else None


def python(program: str, *arguments: str) -> list[str]:
    return [sys.executable, str(PROGRAMS / f"{program}.py"), *arguments]


def need(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"Python has no {module}")


def attempt(check: Check, trial: Trial) -> tuple[str, str]:
    """The outcome, and what to say about it."""
    if time.monotonic() >= trial.deadline:
        return "not tried", "there was no time left"
    trial.folder.mkdir(parents=True)
    words = ""
    try:
        words = check.function(trial)
    except Unavailable as reason:
        return "not tried", str(reason)
    except (Wrong, subprocess.TimeoutExpired) as fault:
        trial.faults.append(str(fault))
    except Exception:  # noqa: BLE001  (As when a figure is null. The other checks must still run.)
        trial.faults.append(traceback.format_exc(limit=-1))
    return "failed" if trial.faults else "passed", "\n          ".join([words, *trial.faults])
