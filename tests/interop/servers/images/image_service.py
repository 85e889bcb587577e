"""A Paddle pipeline that takes a base64 image under each key, and answers with printed lists."""

import base64
import io

import numpy as np
from paddle_serving_server.web_service import Op, WebService
from PIL import Image


class ImageOp(Op):
    def preprocess(self, input_dicts, data_id, log_id):
        (given,) = input_dicts.values()
        images = [Image.open(io.BytesIO(base64.b64decode(text))) for text in given.values()]
        means = np.array([np.asarray(image).mean(axis=(0, 1)) / 255 for image in images])
        return {"means": means}, True, None, ""

    def postprocess(self, input_dicts, fetch_dict, data_id, log_id):
        means = fetch_dict["means"].tolist()
        labels = [("red", "green", "blue")[row.index(max(row))] for row in means]
        found = [[[(label, max(row)), [row[:2], row[1:]]]] for label, row in zip(labels, means)]  # noqa: B905
        answer = {"label": labels, "prob": list(map(max, means)), "result": found}
        return {name: str(rows) for name, rows in answer.items()}, None, ""


class ImageService(WebService):
    def get_pipeline_response(self, read_op):
        return ImageOp(name="uci", input_ops=[read_op])


service = ImageService(name="images")
service.prepare_pipeline_config("config_cpu.yml")
service.run_service()
