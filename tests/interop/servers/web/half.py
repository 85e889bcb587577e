"""KServe's own server on the port given. Its model is y = 2x + 1, and takes FP16."""

import sys

import kserve


class Half(kserve.Model):
    def predict(self, request, headers=None):
        y = 2 * request.inputs[0].as_numpy().astype("float32") + 1
        output = kserve.InferOutput("y", list(y.shape), "FP32", data=y)
        return kserve.InferResponse("1", self.name, [output])


port, sys.argv[1:] = int(sys.argv[1]), []
model = Half("half")
model.ready = True
kserve.ModelServer(http_port=port, enable_grpc=False).start([model])
