"""`runner completion SHELL`: a script that asks this command for the words that fit."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from runner.cli.parser import COMMANDS, build_parser
from runner.history.finding import task_folders
from runner.storage.directory import tags_in, versions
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
    command = earlier[0] if earlier else None
    if word.startswith(("baseline=", "runner.baseline=")):
        return [f"{word.partition('=')[0]}={run}" for run in _runs(task_folders(outputs))]
    if command not in COMMANDS:
        return [*(() if earlier else COMMANDS), *_overrides(earlier, word)]
    if word.startswith("-"):
        return build_parser()[1][command]._option_string_actions
    if command in ("tasks", "demo"):
        return [each.removeprefix("task=") for each in _overrides([], "task=")]
    if command in ("completion", "new"):
        return _SCRIPTS if command == "completion" else []
    folders = task_folders(outputs)
    if command == "ls" and earlier[-1] != "--baseline":
        return [folder.name for folder in folders]
    if command == "prune" and "/" not in word:
        return [folder.name for folder in folders]
    if command == "tag" and any("/" in each and Path(each) != outputs for each in earlier):
        return sorted({tag for folder in folders for tag in tags_in(folder)})
    return _runs([*folders, *[outputs / "sweeps"] * (command in ("show", "report", "resume"))])


def _runs(folders: list[Path]) -> list[str]:
    """Returns every name of the runs in these folders: `latest`, tags and versions."""
    runs = [
        folder / name
        for folder in folders
        for name in ("latest", *tags_in(folder), *(run.name for run in versions(folder)))
    ]
    return [f"{run.parent.name}/{run.name}" for run in runs if run.exists()]


def _overrides(earlier: list[str], word: str) -> list[str]:
    from runner.cli.announcing import load_plugins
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
