"""The user's code, from when it starts to load to the end of its run.

An app or a function starts before its run has a directory, so that slow imports happen once, while
runner loads. What it needs by then is guessed from the arguments. It is loaded again if the run
turns out to have another interpreter, outputs root or GPU.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner import ranks, variables
from runner.errors import Refused
from runner.overlay import overlaid_word
from runner.scripts.interpreter import Interpreter, find_interpreter
from runner.scripts.observed import Observed
from runner.scripts.process import CodeProcess
from runner.scripts.program import Program, start_of
from runner.storage.directory import default_outputs
from runner.storage.working_folder import WorkingFolder

if TYPE_CHECKING:
    from runner.secrets import Secrets
    from runner.storage.record import Record

_FIXED_AT_IMPORT = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_CALL_FUNCTION = "from _runner.guest.function import main; main()"
_COMPILE = """import sys
try: compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")
except SyntaxError as error: print(error)"""


class Code:
    def __init__(
        self, program: Program, arguments: Sequence[str] = (), resumes: "Record | None" = None
    ) -> None:
        self.program, self.resumes = program, resumes
        self.arguments = list(arguments)
        """What an app finds in `sys.argv` while it loads."""
        self._python: Interpreter | None = None
        self._folder: WorkingFolder | None = None
        self._process: CodeProcess | None = None
        self._observe: bool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.arguments)

    @property
    def waits(self) -> bool:
        """Whether it loads before its run, and answers questions."""
        return self.program.kind in ("app", "function")

    @property
    def loading_s(self) -> float:
        """How long it took to get as far as answering."""
        return self._process.loading_s if self._process else 0

    def load(self) -> CodeProcess:
        """Has an app or a function start loading, unless it has."""
        if self._process is None:
            self._python = self._python or self._likely_interpreter()
            self._folder = self._folder or self._likely_folder()
            self._process = self._start(self._loading_words(self._python), {})
        return self._process

    def check_syntax(self) -> None:
        """Refuses a Python script that its interpreter can't compile."""
        if self.program.kind == "script" and (script := self.program.words[0]).endswith(".py"):
            command = [self._likely_interpreter().program, "-S", "-c", _COMPILE, script]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.stdout:
                raise Refused(f"{script} can't run: {done.stdout.strip()}")

    def ask(self, question: str, *arguments: object) -> Any:
        """Returns the guest's answer, or raises `Refused`."""
        process = self.load()
        try:
            return process.ask(question, *arguments)
        except Refused:
            # A bare `python=` that was taken for runner's key may be the code's own.
            is_guess = self._typed("python") and not self._typed("runner.python")
            if not (process.failure and is_guess):
                raise
        named = find_interpreter(self._typed("python"))
        self.arguments = [each for each in self.arguments if not each.startswith("python=")]
        if self._python == named:
            self.use(None)
            try:
                return self.ask(question, *arguments)
            except Refused:
                self.use(named.program)
        raise Refused(process.failure)

    def use(self, python: str | None) -> Interpreter:
        """Settles the interpreter, now that the key `python` is known."""
        wanted = find_interpreter(python)
        if self._python and self._python.program != wanted.program:
            self._stop()
        self._python = wanted
        return wanted

    def observe(self, wanted: bool) -> None:
        """Settles whether the code is observed, now that the key `observe` is known."""
        if self._process and self._process.observe != wanted:
            self._stop()
        self._observe = wanted

    def working_folder(self, outputs: Path, resumes: "Record | None") -> WorkingFolder:
        """Returns the folder that the code has or will be given, for a run with these."""
        if not (self._folder and self._folder.serves(outputs, resumes)):
            self.close()
            self._folder = WorkingFolder(outputs, resumes)
        return self._folder

    def join(self, outputs: Path, run: "Record") -> Path:
        """Gives the code the working folder of another process's run, and returns that."""
        own = self.working_folder(outputs, None)
        if run.resumed_from or any(own.path.iterdir()):
            self._stop()  # Its imports may have looked for a checkpoint, or opened a file.
        own.become(folder := own.path.with_name(str(run.working_folder)))
        return folder

    def prepare(
        self, arguments: Sequence[Any], environment: Mapping[str, str], secrets: "Secrets"
    ) -> CodeProcess:
        """Readies the code to run. The `arguments` are a command's words, or else the guest's."""
        environment = {**environment, **secrets.variables()}
        if not self.waits:
            unbuffered = {"PYTHONUNBUFFERED": os.environ.get("PYTHONUNBUFFERED", "1")}
            self._process = self._start(arguments, {**unbuffered, **environment}, secrets)
            return self._process
        loaded_with = self._process.environment if self._process else {}
        if any(loaded_with.get(name) != os.environ.get(name) for name in _FIXED_AT_IMPORT):
            self._stop()  # The code may have chosen its GPU as it was imported.
        self.load().conceal(secrets)
        self.load().send_when_followed("run", environment, *arguments)
        return self.load()

    def finish(self) -> list[str]:
        """Kills what is left of the code, and returns the last lines that it printed."""
        return self._stop()

    def close(self) -> None:
        self._stop()
        folder, self._folder = self._folder, None
        if folder:
            folder.close()

    def _stop(self) -> list[str]:
        process, self._process = self._process, None
        return process.close() if process else []

    def _start(
        self, words: Sequence[str], given: Mapping[str, str], secrets: "Secrets | None" = None
    ) -> CodeProcess:
        assert self._folder
        environment = {
            variables.KIND: self.program.kind,
            variables.FILES: str(self._folder.path),
            variables.METRICS: str(self._folder.curves),
            ranks.MAIN_RANK: "0" if self._may_join() else str(ranks.rank()),
        }
        if self.waits and self._python and self._python.is_ours:
            environment[variables.PATH] = json.dumps(self._import_path())
        label = self.program.name if self.program.kind == "command" else str(self.program)
        typed = self._typed("runner.observe") or self._typed("observe") or ""
        observed = Observed(
            start_of(self.program.kind, self.program.words),
            self._folder.path,
            typed.lower() != "false" if self._observe is None else self._observe,
            words[0] if self.program.kind != "command" else None,
        )
        words = list(map(overlaid_word, words))
        return CodeProcess(label, words, {**environment, **given}, self.waits, observed, secrets)

    def _loading_words(self, python: Interpreter) -> list[str]:
        if self.program.kind == "function":
            return [python.program, "-c", _CALL_FUNCTION, *self.program.words]
        given = [each for each in self.arguments if not each.startswith("runner.")]
        return [python.program, *self.program.words, *self.program.flags, *given]

    def _import_path(self) -> list[str]:
        """Returns runner's own, since a caller of `runner.run` may have added to it."""
        is_asked_for = sys.path[0] in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        is_whole = self.program.kind == "function" or sys.flags.safe_path or is_asked_for
        # An app's own folder takes the place of the one that Python put first for runner.
        return [os.path.abspath(each) for each in sys.path[not is_whole :]]  # noqa: PTH100

    def _likely_interpreter(self) -> Interpreter:
        if certain := self._typed("runner.python"):
            return find_interpreter(certain)
        try:
            return find_interpreter(self._typed("python"))
        except Refused:
            return find_interpreter(None)

    def _likely_folder(self) -> WorkingFolder:
        if self.resumes and not (self._may_join() and ranks.rank()):
            return WorkingFolder(self.resumes.path.parents[1], self.resumes)
        typed = self._typed("runner.outputs") or self._typed("outputs") or default_outputs()
        try:
            return WorkingFolder(Path(os.path.expanduser(typed)))  # noqa: PTH111
        except (OSError, ValueError):
            return WorkingFolder(Path(tempfile.gettempdir(), f"runner-{os.getuid()}"))

    def _may_join(self) -> bool:
        typed = self._typed("runner.join") or self._typed("join") or ""
        return bool(ranks.launch()) and typed.lower() != "false"

    def _typed(self, name: str) -> str | None:
        """Returns a key's value as far as it can be read without Hydra; in a sweep, its first."""
        values = [each.partition("=")[2] for each in self.arguments if each.startswith(f"{name}=")]
        if not values or values[-1] == "null" or "${" in values[-1]:
            return None
        return values[-1].strip("'\"") if values[-1][:1] in "'\"" else values[-1].split(",")[0]
