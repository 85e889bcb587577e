"""An MLServer model that answers 2x + 1, and whether each row's sum is positive, in words."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


class Linear(MLModel):
    async def predict(self, payload):
        (given,) = payload.inputs
        if given.datatype != "FP64":
            raise TypeError(f"x came as {given.datatype}, against the model's metadata")
        x = NumpyCodec.decode_input(given)
        signs = ["positive" if total > 0 else "négative" for total in x.sum(axis=1)]
        outputs = [
            NumpyCodec.encode_output("y", 2 * x + 1),
            StringCodec.encode_output("sign", signs),
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)
