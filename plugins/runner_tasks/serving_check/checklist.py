"""The checks of one run: a line each on the terminal, in `checks.json` and in `junit.xml`."""

import json
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Literal
from xml.etree import ElementTree

from runner import Failed, Refused, Run
from runner_tasks.serving.fault import without_controls

Status = Literal["passed", "failed", "skipped"]


class Skipped(Exception):
    """Why a check doesn't apply."""


class Unverified(Skipped):
    """Why a check that was asked for has no result. It is a warning, or with `strict` a failure."""


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    evidence: str
    seconds: float = 0.0


class Checklist:
    def __init__(self, run: Run, strict: bool) -> None:
        self._run, self._strict = run, strict
        self._unverified: list[str] = []
        self.checks: list[Check] = []
        self.measured: dict[str, float] = {}

    def attempt(self, name: str, check: Callable[[], str]) -> bool:
        """Runs a check, which returns its evidence or raises. False if it failed."""
        started = time.monotonic()
        status: Status
        try:
            status, evidence = "passed", check()
        except Skipped as reason:
            status, evidence = "skipped", str(reason)
            if isinstance(reason, Unverified) and self._strict:
                status, evidence = "failed", f"{reason} (strict=true)"
            elif isinstance(reason, Unverified):
                self._unverified.append(name)
        except (Failed, Refused) as failure:
            status, evidence = "failed", str(failure)
        self.add(name, status, evidence, time.monotonic() - started)
        return status != "failed"

    def add(self, name: str, status: Status, evidence: str, seconds: float = 0.0) -> None:
        name, evidence = (without_controls(self._run.mask(text)) for text in (name, evidence))
        self.checks.append(Check(name, status, evidence, round(seconds, 3)))
        level = logging.ERROR if status == "failed" else logging.INFO
        self._run.log.log(
            level, "%-7s  %s: %s", status, name, evidence.replace("\n", "\n" + " " * 11)
        )

    def skip_rest(self, names: Iterable[str], reason: str) -> None:
        done = {check.name for check in self.checks}
        for name in names:
            if without_controls(self._run.mask(name)) not in done:
                self.add(name, "skipped", reason)

    def having(self, status: Status) -> list[Check]:
        return [check for check in self.checks if check.status == status]

    def metrics(self) -> dict[str, float]:
        statuses: tuple[Status, ...] = ("passed", "failed", "skipped")
        return {str(status): len(self.having(status)) for status in statuses} | self.measured

    def write(self) -> None:
        if self._unverified:
            names = "; ".join(self._unverified)
            self._run.log.warning(f"asked for, but not verified: {names}. strict=true fails these")
        verdict = "failed" if self.having("failed") else "passed"
        report = {"verdict": verdict, "checks": [asdict(check) for check in self.checks]}
        self._run.output("checks").write_text(json.dumps(report, indent=2) + "\n")
        self._junit().write(self._run.output("junit"), encoding="utf-8", xml_declaration=True)

    def _junit(self) -> ElementTree.ElementTree:
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name="serving_check",
            tests=str(len(self.checks)),
            failures=str(len(self.having("failed"))),
            errors="0",
            skipped=str(len(self.having("skipped"))),
            time=f"{sum(check.seconds for check in self.checks):.3f}",
        )
        for check in self.checks:
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname="serving_check",
                name=check.name,
                time=str(check.seconds),
            )
            tag = {"passed": "system-out", "failed": "failure", "skipped": "skipped"}[check.status]
            message = {} if check.status == "passed" else {"message": check.evidence}
            ElementTree.SubElement(case, tag, message).text = check.evidence
        ElementTree.indent(root)
        return ElementTree.ElementTree(root)
