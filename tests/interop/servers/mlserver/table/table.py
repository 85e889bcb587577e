"""An MLServer model that works only if the request says that it is a data frame."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Table(MLModel):
    async def predict(self, payload):
        frame = self.decode_request(payload)
        total = NumpyCodec.encode_output("total", (frame["a"] + frame["b"]).to_numpy())
        return InferenceResponse(model_name=self.name, outputs=[total])
