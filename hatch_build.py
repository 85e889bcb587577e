"""Compiles the observer into the package. Where that fails, runner is built without it."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path("src/runner/observer/observer.c")
FLAGS = ["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
OLDEST_GLIBC = "2.17"


class Observer(BuildHookInterface):
    def dependencies(self):
        # It unpacks to 400 MB, so only where there is no other compiler, and for a release.
        return ["ziglang"] if sys.platform == "linux" and _uses_zig() else []

    def initialize(self, version, build_data):
        if sys.platform != "linux":
            return
        source, machine = Path(self.root, SOURCE), platform.machine()
        library = source.with_suffix(".so.1")  # which no one takes for a Python module
        compiler = [os.environ.get("CC", "cc")]
        if _uses_zig():
            target = f"{machine}-linux-gnu.{OLDEST_GLIBC}"
            compiler = [sys.executable, "-m", "ziglang", "cc", "-s", "-target", target]
        # A newer compiler's warning must not cost a user the observer.
        is_ours = version == "editable" or os.environ.get("RUNNER_RELEASE")
        flags = [*FLAGS, "-Werror"] if is_ours else FLAGS
        # Under another name first, since a running process may have the old one loaded.
        draft = library.with_name(f"{os.getpid()}.so")
        try:
            subprocess.run([*compiler, *flags, source, "-o", draft, "-ldl"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            if os.environ.get("RUNNER_RELEASE"):
                raise
            library.unlink(missing_ok=True)
            self.app.display_warning(f"runner is built without its observer: {error}")
            return
        draft.replace(library)
        kind = f"manylinux_{OLDEST_GLIBC.replace('.', '_')}" if _uses_zig() else "linux"
        build_data.update(pure_python=False, tag=f"py3-none-{kind}_{machine}")
        build_data["artifacts"].append(f"/{library.relative_to(self.root)}")


def _uses_zig():
    return os.environ.get("RUNNER_RELEASE") or not shutil.which(os.environ.get("CC", "cc"))
