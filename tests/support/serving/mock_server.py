"""A server in this process for any scheme that carries tensors. Its model is y = 2x + 1."""

import gzip
import json
import socketserver
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np

from runner_tasks.serving.protocols import general, kserve, pipeline
from runner_tasks.serving.protos import load_messages
from tests.support.serving.calls import reset

SCHEMES = [
    *("pipeline+http", "pipeline+grpc", "general+brpc", "general+grpc", "general+http"),
    *("feed+http", "kserve+http", "kserve+grpc"),
]
Meta = load_messages("brpc")["Meta"]


class ModelError(Exception):
    """Raised by a model, and reported as each protocol reports errors."""


class Busy(Exception):
    """Raised by a model to turn a request away, as each transport does for too many."""


class Crash(Exception):
    """Raised by a model to end the connection as a server that dies and restarts would."""


def linear(x):
    return {"y": 2 * x + 1}


class Mock:
    def __init__(self, scheme, model, gzipped=False):
        self.scheme, self.model, self.gzipped = scheme, model, gzipped
        self.protocol, self.transport = scheme.split("+")
        self.batches, self.headers = [], []
        self.port = self.endpoint = None

    def answer(self, body):
        """The reply's body. Raises ModelError where the transport carries the error."""
        return getattr(self, f"_{self.protocol}")(body, self.transport != "http")

    def _predict(self, values, shape):
        self.batches.append(np.array(values, "float32").reshape(shape))
        return self.model(self.batches[-1])

    def _pipeline(self, body, binary):
        if binary:
            (x,) = pipeline.MESSAGES["Request"].FromString(body).tensors
            given = x.float_data[:], x.shape[:]
        else:
            (x,) = json.loads(body)["tensors"]
            given = x["float_data"], x["shape"]
        try:
            outputs = self._predict(*given)
            reply = {"key": list(outputs), "value": list(map(str, outputs.values()))}
        except ModelError as error:
            reply = {"err_no": 10000, "err_msg": str(error)}
        return _written(reply, binary and pipeline.MESSAGES["Response"])

    def _general(self, body, binary):
        if binary:
            (x,) = general.MESSAGES["Request"].FromString(body).tensor
            given = x.float_data[:], x.shape[:]
        else:
            (x,) = json.loads(body)["tensor"]
            given = x["float_data"], x["shape"]
        try:
            tensors = [
                {"alias_name": name, "elem_type": 1, "shape": y.shape, "float_data": _flat(y)}
                for name, y in self._predict(*given).items()
            ]
            reply = {"outputs": [{"tensor": tensors}]}
        except ModelError as error:
            reply = {"err_no": 1, "err_msg": str(error)}
        return _written(reply, binary and general.MESSAGES["Response"])

    def _feed(self, body, _binary):
        rows = [sample["x"] for sample in json.loads(body)["feed"]]
        try:
            result = {name: y.tolist() for name, y in self._predict(rows, (len(rows), -1)).items()}
        except ModelError as error:
            result = str(error)
        return _written({"result": result}, None)

    def _json(self, body, _binary):
        outputs = self._predict(json.loads(body)["x"], (1, -1))
        return _written({name: y[0].tolist() for name, y in outputs.items()}, None)

    def _kserve(self, body, binary):
        if binary:
            (x,) = kserve.MESSAGES["Request"].FromString(body).inputs
            outputs = self._predict(x.contents.float32[:], x.shape[:])
        else:
            (x,) = json.loads(body)["inputs"]
            outputs = self._predict(x["data"], x["shape"])
        heads = [{"name": k, "datatype": "FP32", "shape": y.shape} for k, y in outputs.items()]
        if binary:
            raw = [y.astype("<f4").tobytes() for y in outputs.values()]
            return _written(
                {"outputs": heads, "raw_output_contents": raw}, kserve.MESSAGES["Response"]
            )
        return _written({"outputs": [h | {"data": _flat(outputs[h["name"]])} for h in heads]}, None)


@contextmanager
def serving(scheme, model=linear, tls=None, gzipped=False):
    """`tls` is the paths of a certificate and its key."""
    mock = Mock(scheme, model, gzipped)
    listen = {"http": _http, "grpc": _grpc, "brpc": _brpc}[mock.transport]
    with listen(mock, tls) as mock.port:
        mock.endpoint = f"{scheme}{'s' if tls else ''}://127.0.0.1:{mock.port}"
        mock.endpoint += "" if mock.protocol == "general" else "/model"
        yield mock


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 128


class _TcpServer(socketserver.ThreadingTCPServer):
    request_queue_size = 128


def _http(mock, tls):
    route = {"general": "/GeneralModelService/inference", "kserve": "/v2/models/model/infer"}
    route["json"] = "/model"

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            mock.headers.append({name.lower(): value for name, value in self.headers.items()})
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path != route.get(mock.protocol, "/model/prediction"):
                return self.send_error(404)
            try:
                status, reply = 200, mock.answer(body)
            except ModelError as error:
                status, reply = 400, _written({"error": str(error)}, None)
            except Busy:
                status, reply = 429, b"slow down"
            except Crash:
                self.close_connection = True
                return reset(self.connection, self.rfile)
            self.send_response(status)
            if mock.gzipped:
                reply = gzip.compress(reply)
                self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            return self.wfile.write(reply)

        def log_message(self, *_):
            pass

    server = _HttpServer(("127.0.0.1", 0), Handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    return _in_thread(server)


@contextmanager
def _grpc(mock, tls):
    def infer(body, context):
        mock.headers.append(dict(context.invocation_metadata()))
        try:
            return mock.answer(body)
        except ModelError as error:
            return context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Busy:
            return context.abort(grpc.StatusCode.UNAVAILABLE, "slow down")
        except Crash:
            threading.Thread(target=restart).start()
            return restarted.wait(60)

    def start(port):
        routes = {"pipeline": pipeline.METHOD, "general": general.METHOD}
        _, service, method = routes.get(mock.protocol, f"{kserve.SERVICE}/ModelInfer").split("/")
        methods = {method: grpc.unary_unary_rpc_method_handler(infer)}
        server = grpc.server(
            ThreadPoolExecutor(8),
            [grpc.method_handlers_generic_handler(service, methods)],
            options=[("grpc.max_receive_message_length", -1)],
            compression=grpc.Compression.Gzip if mock.gzipped else None,
        )
        if tls:
            credentials = grpc.ssl_server_credentials([(tls[1].read_bytes(), tls[0].read_bytes())])
            port = server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            port = server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        servers.append(server)
        return port

    def restart():
        with restarting:
            servers[-1].stop(0)
            start(port)
        restarted.set()

    servers, restarting, restarted = [], threading.Lock(), threading.Event()
    port = start(0)
    try:
        yield port
    finally:
        with restarting:
            servers[-1].stop(0).wait()


def _brpc(mock, _tls):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while header := self.rfile.read(12):
                _, size, meta_size = struct.unpack(">4sII", header)
                frame = self.rfile.read(size)
                asked = Meta.FromString(frame[:meta_size])
                meta, payload = Meta(correlation_id=asked.correlation_id), b""
                try:
                    payload = mock.answer(frame[meta_size:])
                except Busy:
                    meta.response.error_code = 2004
                except Crash:
                    reset(self.connection, self.rfile)
                    return
                if mock.gzipped:
                    meta.compress_type, payload = 2, gzip.compress(payload)
                meta = meta.SerializeToString()
                reply = meta + payload
                self.wfile.write(struct.pack(">4sII", b"PRPC", len(reply), len(meta)) + reply)

    return _in_thread(_TcpServer(("127.0.0.1", 0), Handler))


@contextmanager
def _in_thread(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None  # Clients hang up on purpose.
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _flat(array):
    return array.ravel().tolist()


def _written(reply, message):
    return message(**reply).SerializeToString() if message else json.dumps(reply).encode()
