"""LitServe on the port given, with an upload, a stream of JSON Lines and its OpenAI API."""

import hashlib
import sys
import time

import litserve


class Upload(litserve.LitAPI):
    def decode_request(self, request):
        return request["image"].filename, request["image"].file.read()

    def predict(self, upload):
        return {"name": upload[0], "md5": hashlib.md5(upload[1]).hexdigest()}


class Lines(litserve.LitAPI):
    def predict(self, request):
        for word in request["text"].split():
            time.sleep(0.2)
            yield word

    def encode_response(self, words):
        for word in words:
            yield {"word": word}


class Chat(litserve.LitAPI):
    def predict(self, _request):
        for word in ("one", " two", " three"):
            time.sleep(0.05)
            yield word


if __name__ == "__main__":
    apis = {
        "upload": Upload(),
        "lines": Lines(stream=True),
        "chat": Chat(spec=litserve.OpenAISpec()),
    }
    server = litserve.LitServer(apis[sys.argv[2]], accelerator="cpu")
    server.run("127.0.0.1", int(sys.argv[1]), log_level="warning", generate_client_file=False)
