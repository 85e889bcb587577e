"""The least that any check must do: get the truth, start the server, predict once, stop it.

python floor.py PYTHON FOLDER
"""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

ROW = [0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, -0.0584, 0.6283, 0.4919]
ROW += [0.1856, 0.0795, -0.0332]
TRUTH = f"""
import numpy as np
from paddle import inference
config = inference.Config("uci_housing_model")
config.disable_gpu()
config.switch_ir_optim(False)
predictor = inference.create_predictor(config)
predictor.get_input_handle("x").copy_from_cpu(np.array([{ROW}], "float32"))
predictor.run()
print(predictor.get_output_handle("fc_0.tmp_1").copy_to_cpu().item())
"""


def price() -> float | None:
    with suppress(OSError, LookupError):
        connection = http.client.HTTPConnection("127.0.0.1", 18082, timeout=60)
        request = json.dumps({"key": ["x"], "value": [str(ROW)[1:-1]]})
        connection.request("POST", "/uci/prediction", request)
        return float(json.load(connection.getresponse())["value"][0].strip("[]"))
    return None


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main(python: str, folder: str) -> None:
    truth = float(subprocess.check_output([python, "-c", TRUTH], cwd=folder))
    command = [python, "web_service.py", "config_cpu.yml"]
    with subprocess.Popen(command, cwd=folder, start_new_session=True) as server:
        try:
            deadline = time.monotonic() + 60
            while (answer := price()) is None and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    while is_open(9998) or is_open(18082):
        time.sleep(0.01)
    if answer is None or abs(answer - truth) > 1e-3:
        raise SystemExit(f"the server answered {answer}, and the model {truth}")


if __name__ == "__main__":
    main(*sys.argv[1:])
