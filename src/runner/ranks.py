"""Which of a training's processes this is, by its launcher's variables. The guest uses it too."""

from __future__ import annotations

import os
import sys

MAIN_RANK = "RUNNER_RANK"
"""The variable with the rank of a runner that has a run of its own, though it isn't rank 0."""

_LAUNCHERS = (
    # The rank, how many there are, and what tells one launch from another.
    ("RANK", "WORLD_SIZE", ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID")),
    ("SUBMITIT_LOCAL_GLOBALID", "SUBMITIT_LOCAL_NTASKS", ("SUBMITIT_LOCAL_JOB_ID",)),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID")),
)
_RESTARTS = ("TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT")


def launch() -> tuple[int, int, str] | None:
    """Returns its rank, the number of ranks and their launch, if this process is one of several."""
    for rank, size, identity in _LAUNCHERS:
        if _number(size) > 1 and rank in os.environ and "SLURM_PTY_PORT" not in os.environ:
            names = (*identity, *_RESTARTS)
            return _number(rank), _number(size), " ".join(os.environ.get(n, "") for n in names)
    return None


def rank() -> int:
    # After `torch.multiprocessing.spawn`, only PyTorch knows.
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    if launched := launch():
        return launched[0]
    # Lightning tells the processes that it starts only their place on the node.
    return _number("NODE_RANK") * _number("WORLD_SIZE") + _number("LOCAL_RANK")


def is_main_rank() -> bool:
    """Says whether this process's values are the run's: it is rank 0, or runner's own rank."""
    return rank() in (0, _number(MAIN_RANK))


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0
