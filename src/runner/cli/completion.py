"""`runner completion SHELL`: a script that asks this command for the words that fit."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from runner.cli.parser import COMMANDS, build_parser
from runner.storage.directory import default_remote
from runner.storage.store import Store
from runner.task.declaration import presets_in

# Each passes the line up to the cursor. With no answer, the shell completes a file name.
_SCRIPTS = {
    "bash": r"""_runner() {
    local line=${COMP_LINE:0:COMP_POINT} IFS=$'\n'
    COMPREPLY=($("$1" completion bash --line="$line" 2>/dev/null))
    [[ ${line##* } == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    [[ ${COMPREPLY[0]} == *= ]] && compopt -o nospace
    return 0
}
complete -o default -F _runner runner""",
    "zsh": r"""_runner() {
    local -a found=(${(f)"$($words[1] completion zsh --line="${words[1,CURRENT]}" 2>/dev/null)"})
    (( $#found )) || { compset -P '*='; _files; return }
    compadd -Q -S '' -- ${(M)found:#*=}
    compadd -Q -- ${found:#*=}
}
compdef _runner runner""",
}


def main(options: argparse.Namespace) -> int:
    if options.line is None:
        print(_SCRIPTS[options.shell])
        return 0
    *earlier, word = options.line.split(" ")
    earlier = [each for each in earlier if each][1:]
    outputs = options.outputs
    if "--outputs" in earlier[:-1]:
        outputs = Path(earlier[earlier.index("--outputs") + 1])
    for candidate in _candidates(earlier, word, outputs):
        if candidate.startswith(word):
            print(candidate)
    return 0


def _candidates(earlier: list[str], word: str, outputs: Path) -> Iterable[str]:
    command, store = earlier[0] if earlier else None, Store(outputs)
    if word.startswith(("baseline=", "runner.baseline=")):
        return [f"{word.partition('=')[0]}={run}" for run in _runs(store, store.tasks())]
    if command not in COMMANDS:
        return [*(() if earlier else COMMANDS), *_overrides(earlier, word)]
    if word.startswith("-"):
        return build_parser()[1][command]._option_string_actions
    if command in ("tasks", "demo"):
        return [each.removeprefix("task=") for each in _overrides([], "task=")]
    if command in ("completion", "new", "queue", "ui", "why"):
        return _SCRIPTS if command == "completion" else []
    tasks = store.tasks()
    is_first = command in ("push", "pull") and not any(each[0] != "-" for each in earlier[1:])
    if earlier[-1] == "--remote" or (is_first and not default_remote()):
        return []  # It is a remote, and the shell completes a folder's name.
    if (command == "ls" and earlier[-1] != "--baseline") or (
        command == "prune" and "/" not in word
    ):
        return tasks
    if command == "tag" and any("/" in each and Path(each) != outputs for each in earlier):
        return sorted({tag for task in tasks for tag in store.tags(task)})
    takes_sweeps = command in ("show", "report", "resume", "logs", "stop", "wait", "push", "pull")
    return _runs(store, [*tasks, *["sweeps"] * takes_sweeps])


def _runs(store: Store, tasks: list[str]) -> Iterator[str]:
    """Yields every name of these tasks' runs: `latest`, tags and versions."""
    for task in tasks:
        latest = ["latest"] * (store.outputs / task / "latest").exists()
        names = (*latest, *store.tags(task), *(run.name for run in store.versions(task)))
        yield from (f"{task}/{name}" for name in names)


def _overrides(earlier: list[str], word: str) -> list[str]:
    from runner.cli.stdout import load_plugins
    from runner.cli.tasks import describe_task

    tasks = load_plugins().tasks
    values = {"task": list(tasks)}
    for name in (each.removeprefix("task=") for each in earlier):
        if name in tasks:
            task = describe_task(tasks[name])
            values |= {key: facts["choices"] for key, facts in task["keys"].items()}
            values |= task["presets"]
    groups = ["runner_conf.sweep", *(dotted for p in tasks.values() for dotted in p.task.presets)]
    values["sweep"] = [name for g in groups if g.endswith(".sweep") for name in presets_in(g)]
    key, equals, _ = word.partition("=")
    return (
        [f"{key}={each}" for each in values.get(key, [])] if equals else [f"{k}=" for k in values]
    )
