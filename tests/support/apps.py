"""Hydra apps that note what they see, and their configs."""

import json
from pathlib import Path

SEEN = """
import json, os, sys
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_original_cwd
from omegaconf import OmegaConf

def note(cfg, **more):
    hydra = HydraConfig.get()
    main = sys.modules["__main__"]
    seen = {
        "config": OmegaConf.to_container(cfg, resolve=True, enum_to_str=True),
        "cwd": os.getcwd(), "original": get_original_cwd(), "job": hydra.job.name,
        "overrides": list(hydra.overrides.task), "dirname": hydra.job.override_dirname,
        "choices": dict(hydra.runtime.choices), "path": sys.path[0], "argv": sys.argv[0],
        "file": main.__file__, **more,
    }
    text = json.dumps(seen, default=str).replace(hydra.runtime.output_dir, "OUTPUT")
    with open(os.path.join(get_original_cwd(), "seen.json"), "w") as file:
        file.write(text)
"""
GROUPS = {
    "conf/config.yaml": "defaults: [{model: small}, {optional local: mine}, _self_]\nlr: 0.1\nx: 1",
    "conf/other.yaml": "name: other",
    "conf/model/small.yaml": "width: 1\ndepth: 2",
    "conf/model/wide.yaml": "width: 9\ndepth: ${x}",
    "conf/extra/one.yaml": "on: true",
}
TEMPLATE = {
    "conf/config.yaml": """
        # @package _global_
        defaults: [_self_, {paths: default}, {hydra: default}, {experiment: null}]
        task_name: train
        tags: [dev]
        seed: null
        lr: 0.1
        """,
    "conf/paths/default.yaml": """
        output_dir: ${hydra:runtime.output_dir}
        work_dir: ${hydra:runtime.cwd}
        """,
    "conf/hydra/default.yaml": """
        run: {dir: "logs/${task_name}/${now:%H-%M-%S}"}
        job_logging: {handlers: {file: {filename: "${hydra.runtime.output_dir}/${task_name}.log"}}}
        """,
    "conf/experiment/big.yaml": "# @package _global_\ntags: [big]\ndevice: cuda",
    "conf/search/lr.yaml": """
        # @package _global_
        defaults: [{override /hydra/sweeper: optuna}, {override /hydra/sweeper/sampler: grid}]
        hydra:
          mode: MULTIRUN
          sweeper: {direction: maximize, n_jobs: 1, params: {lr: "choice(0.1, 0.3)"}}
        """,
}
STRUCTURED = """
import enum
from dataclasses import dataclass, field
from pathlib import Path
from hydra.core.config_store import ConfigStore
class Kind(enum.Enum):
    A = 1
    B = 2
@dataclass
class Optim:
    lr: float = 0.1
@dataclass
class Schema:
    optim: Optim = field(default_factory=Optim)
    kind: Kind = Kind.A
    place: Path = Path("a/b")
ConfigStore.instance().store("schema", Schema)
"""
USUAL = 'config_path="conf", config_name="config", version_base="1.2"'


def app(body="note(cfg)", top="", main=USUAL):
    return (
        f"import hydra, os, sys\nfrom seen import note\n{top}\n@hydra.main({main})\n"
        f"def main(cfg):\n    {body}\nif __name__ == '__main__':\n    main()\n"
    )


def seen():
    return json.loads(Path("seen.json").read_text())
