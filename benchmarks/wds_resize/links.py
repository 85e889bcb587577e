"""Serves photos from many loopback addresses, each after 50 ms. Linux only."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

HOSTS, LATENCY_S = 64, 0.05

IMG2DATASET = """
import sys, img2dataset
img2dataset.download(
    sys.argv[1], output_folder=sys.argv[2], processes_count=int(sys.argv[3]),
    number_sample_per_shard=int(sys.argv[4]), thread_count=int(sys.argv[5]), input_format="tsv",
    caption_col="caption", output_format="webdataset", image_size=224, encode_quality=75,
    resize_only_if_bigger=True,
)
import glob, json
done = sum(json.load(open(name))["successes"] for name in glob.glob(sys.argv[2] + "/*_stats.json"))
assert done == int(sys.argv[6]), done
"""


@contextmanager
def served(images: Sequence[bytes], count: int, folder: Path) -> Iterator[Path]:
    """Yields a table of `count` captioned URLs."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                number = int(request.split()[1].removesuffix(b".jpg")[1:])
                body = images[number % len(images)] + b"%d" % number  # so that none is a duplicate
                await asyncio.sleep(LATENCY_S)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                await writer.drain()
        writer.close()

    loop, hosts = asyncio.new_event_loop(), [f"127.0.0.{n}" for n in range(1, HOSTS + 1)]
    servers = [loop.run_until_complete(asyncio.start_server(answer, host, 0)) for host in hosts]
    roots = ["http://{}:{}".format(*server.sockets[0].getsockname()) for server in servers]
    folder.mkdir(parents=True)
    rows = (f"{roots[number % HOSTS]}/{number}.jpg\tphoto {number}\n" for number in range(count))
    (table := folder / "links.tsv").write_text("url\tcaption\n" + "".join(rows))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield table
    finally:
        for server in servers:
            loop.call_soon_threadsafe(server.close)
