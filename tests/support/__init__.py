"""What tests share with each other and with the benchmarks."""

import sys
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]
RUNNER = str(Path(sys.executable).with_name("runner"))
