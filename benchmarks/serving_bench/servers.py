"""Servers that answer every request with the same bytes, so that the client is what is measured."""

import asyncio
import json
import math
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvloop

from runner_tasks.serving.protocols import general

PIPELINE_REPLY = '{"err_no":0,"err_msg":"","key":["price"],"value":["[[18.901152]]"],"tensors":[]}'
PRICE = 18.901152
EMBEDDING = [round(math.sin(number), 8) for number in range(1000)]
_PRICE = {"alias_name": "price", "elem_type": 1, "shape": [1, 1], "float_data": [PRICE]}
_GENERAL_REPLY = general.MESSAGES["Response"](outputs=[{"tensor": [_PRICE]}]).SerializeToString()
_NGINX = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
  access_log off; keepalive_requests 1000000000; open_file_cache max=1; etag off; types {{}}
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
  scgi_temp_path t;
  server {{
    listen 127.0.0.1:{http};
    default_type application/json;
    location /fast/ {{ return 200 '{reply}'; }}
    location /varied/ {{ return 200 '{{"id":"$request_id","price":[18.901152],"score":0.97}}'; }}
    location /plain/ {{ return 200 '{{"label":"house","price":[18.901152],"score":0.97}}'; }}
    location /vector/ {{ error_page 405 =200 /vector.json; return 405; }}
    location = /vector.json {{ root .; }}
    location /slow/ {{ echo_sleep 0.02; echo -n '{reply}'; }}
    location = /count {{ stub_status; }}
  }}
  server {{
    listen 127.0.0.1:{grpc} http2;
    default_type application/grpc;
    root .;
    location / {{ error_page 405 =200 /reply; return 405; }}
    location = /reply {{ add_trailer grpc-status 0 always; }}
  }}
}}
"""


@dataclass(frozen=True)
class Ports:
    http: int
    grpc: int
    brpc: int


@contextmanager
def fixed_replies(folder: Path, core: int) -> Iterator[Ports]:
    """Starts nginx for HTTP and gRPC, and this module for brpc."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = Ports(*(one.getsockname()[1] for one in held))
    conf = _NGINX.format(http=ports.http, grpc=ports.grpc, reply=PIPELINE_REPLY)
    (folder / "nginx.conf").write_text(conf)
    (folder / "reply").write_bytes(b"\0" + len(_GENERAL_REPLY).to_bytes(4) + _GENERAL_REPLY)
    (folder / "vector.json").write_text(json.dumps({"y": EMBEDDING}))
    commands = {
        ports.http: ["/usr/sbin/nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"],
        ports.brpc: [sys.executable, "-m", __name__, str(ports.brpc)],
    }
    with ExitStack() as stack:
        for port, command in commands.items():
            process = stack.enter_context(subprocess.Popen(["taskset", "-c", str(core), *command]))
            stack.callback(process.kill)
            while not listens(port):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} didn't start")
                time.sleep(0.05)
        yield ports


def nginx_count(port: int) -> int:
    """Returns the requests that nginx has had, this one included."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /count HTTP/1.0\r\n\r\n")
        return int(connection.makefile().readlines()[-2].split()[-1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _Brpc(asyncio.Protocol):
    _META = b"\x20\x01"  # The correlation id, 1.
    _SIZES = struct.pack(">II", len(_META) + len(_GENERAL_REPLY), len(_META))
    _REPLY = b"PRPC" + _SIZES + _META + _GENERAL_REPLY

    def connection_made(self, transport: Any) -> None:
        self._write, self._buffer = transport.write, b""

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) == 12 + int.from_bytes(self._buffer[4:8]):
            self._buffer = b""
            self._write(self._REPLY)


async def _serve_brpc(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Brpc, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve_brpc(int(sys.argv[1])))
