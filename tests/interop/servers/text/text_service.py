"""Paddle's own WebService and IMDB tokeniser around the text model, on the port given."""

import socket
import sys

import numpy as np
from official_reader import reader_of
from paddle_serving_server.web_service import WebService


class TextService(WebService):
    def preprocess(self, feed, fetch):
        ids = [reader.get_words_and_label(sample["words"])[0] for sample in feed]
        words = np.concatenate(ids).astype("int64").reshape(-1, 1)
        return {"words": words, "words.lod": np.cumsum([0, *map(len, ids)]).tolist()}, fetch, True


socket.gethostname = lambda: "localhost"  # WebService looks its host name up, to print it.
port = int(sys.argv[1])
reader = reader_of("imdb.vocab")
service = TextService(name="imdb")
service.load_model_config("model")
service.prepare_server(workdir="workdir", port=port)
service.run_debugger_service()
service.app_instance.run(host="127.0.0.1", port=port, threaded=False)
