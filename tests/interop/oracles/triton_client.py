"""What tritonclient makes of gRPC requests, and a reply that holds their inputs as raw bytes."""

import json
import sys
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferInput, service_pb2
from tritonclient.utils import np_to_triton_dtype

job = json.load(sys.stdin)
typed = service_pb2.ModelInferRequest.FromString(bytes.fromhex(job["typed"]))
raw = service_pb2.ModelInferRequest.FromString(bytes.fromhex(job["raw"]))
reply = service_pb2.ModelInferResponse()
for name, (values, dtype) in job["arrays"].items():
    array = np.array(values, dtype)
    datatype = np_to_triton_dtype(array.dtype)
    given = InferInput(name, array.shape, datatype).set_data_from_numpy(array)
    reply.outputs.add(name=name, datatype=datatype, shape=array.shape)
    reply.raw_output_contents.append(given._get_content())

answer = {
    "model": [typed.model_name, typed.model_version, [one.name for one in typed.outputs]],
    "typed": {
        one.name: [one.datatype, one.shape[:], field.name, values[:]]
        for one in typed.inputs
        for field, values in one.contents.ListFields()
    },
    "raw_is_the_same": raw.raw_input_contents[:] == reply.raw_output_contents[:],
    "reply": reply.SerializeToString().hex(),
}
Path("answer.json").write_text(json.dumps(answer, default=bytes.decode))
