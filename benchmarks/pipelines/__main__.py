"""How soon a pipeline finds that nothing changed, what steps and jobs cost, and the oracle.

DVC and Snakemake take part if they are installed in `build/pipeline-peers`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.small_files import small_files
from benchmarks.timing import DATA, in_turns, machine, measure, print_ratios
from tests.support import ROOT, RUNNER
from tests.support.oracles.pipelines import play

PEERS = DATA.parent / "pipeline-peers" / "bin"
SLOW_APP = """
import os, time, hydra
time.sleep(3)

@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(cfg):
    open(cfg.out or os.environ["RUNNER_FILES"] + "/out", "w").write(open(cfg.source).read())

main()
"""
COPY = """
import os, sys
files = [f"{folder}/{name}" for folder, _, names in os.walk(sys.argv[1]) for name in names]
open(sys.argv[2], "w").write(str(sum(len(open(file).read()) for file in files or sys.argv[1:2])))
"""


def unchanged(options: argparse.Namespace) -> None:
    Path("data").mkdir()
    Path("data/one").write_text("1")
    _write_five_steps()
    commands = {"runner flow.yaml": [RUNNER, "flow.yaml"]}
    if PEERS.exists():
        os.environ["DVC_NO_ANALYTICS"] = "1"
        subprocess.run([PEERS / "dvc", "init", "-q", "--no-scm"], check=True)
        subprocess.run([PEERS / "dvc", "config", "core.check_update", "false"], check=True)
        commands["dvc repro"] = [str(PEERS / "dvc"), "repro"]
        commands["snakemake"] = [str(PEERS / "snakemake"), "--cores", "1"]
    for command in commands.values():
        measure(command)
    timings = in_turns({**commands, "runner tasks": [RUNNER, "tasks"]}, rounds=7)
    print_ratios("Five steps, nothing changed", timings, baseline="runner flow.yaml")


def large_input(options: argparse.Namespace) -> None:
    Path("data").symlink_to(small_files(100_000))
    _write_five_steps()
    timings = {"the first time": measure([RUNNER, "flow.yaml"])}
    timings |= in_turns({"nothing changed": [RUNNER, "flow.yaml"]})
    print_ratios("Five steps, 100,000 input files", timings, baseline="nothing changed")


def many_steps(options: argparse.Namespace) -> None:
    steps = {f"s{n}": {"command": f"echo {n} ${{step:s{n - 1}}}"} for n in range(1, 50)}
    Path("flow.yaml").write_text(yaml.safe_dump({"steps": {"s0": {"command": "true"}, **steps}}))
    commands = {
        "a bare Hydra app": [sys.executable, ROOT / "benchmarks/commands/bare_hydra.py"],
        "50 steps": [RUNNER, "flow.yaml", "reuse=false"],
        "50 steps, reused": [RUNNER, "flow.yaml"],
    }
    print_ratios("A chain of commands", in_turns(commands, rounds=5), baseline="a bare Hydra app")


def jobs(options: argparse.Namespace) -> None:
    Path("nap.py").write_text("import time\ndef nap(n: int): time.sleep(2)")
    sweep = [RUNNER, "-m", "n=range(8)", "jobs=4"]
    commands = {
        "xargs -P 4": ["sh", "-c", "yes 2 | head -8 | xargs -n 1 -P 4 sleep"],
        "commands": [*sweep, "--", "sh", "-c", "sleep 2", "{n}"],
        "functions": [RUNNER, "nap.py:nap", *sweep[1:]],
    }
    print_ratios("Eight jobs of 2 s, four at once", in_turns(commands), baseline="xargs -P 4")


def oracle(options: argparse.Namespace) -> None:
    print(f"\nNo result was stale: {dict(play(Path.cwd(), options.seed, options.steps))}")


def _write_five_steps() -> None:
    """Writes one chain for all three tools. Its third step is an app whose imports take 3 s."""
    for name, text in {
        "app.py": SLOW_APP,
        "copy_it.py": COPY,
        "config.yaml": "source: ???\nout: null",
    }.items():
        Path(name).write_text(text)
    steps, stages, rules = {}, {}, ["rule all:\n    input: 'out4'"]
    for n in range(5):
        ours, theirs = (f"${{step:s{n - 1}}}/files/out", f"out{n - 1}") if n else ("data", "data")
        script = "app.py" if n == 2 else "copy_it.py"
        command = f"{sys.executable} copy_it.py {ours} {{files}}/out"
        steps[f"s{n}"] = {"task": script, "source": ours} if n == 2 else {"command": command}
        words = f"source={theirs} out=out{n}" if n == 2 else f"{theirs} out{n}"
        line = f"{sys.executable} {script} {words} >/dev/null"
        stages[f"s{n}"] = {"cmd": line, "deps": [theirs, script], "outs": [f"out{n}"]}
        rules.append(
            f"rule s{n}:\n    input: {[theirs, script]}\n    output: 'out{n}'\n    shell: {line!r}"
        )
    Path("flow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    Path("dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
    Path("Snakefile").write_text("\n".join(rules) + "\n")


PARTS = {each.__name__: each for each in (unchanged, large_input, many_steps, jobs, oracle)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--steps", type=int, default=100, help="of the oracle's history")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    print(machine())
    for part in arguments.work:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            PARTS[part](arguments)
