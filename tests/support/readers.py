"""Each way in which a program can come to read a number from a file, as Python source."""

import sqlite3
from pathlib import Path

READERS = {
    "open": "def read(p): return int(open(p).read())",
    "mmap": """
import mmap, os
def read(p): return int(mmap.mmap(os.open(p, os.O_RDONLY), 0, access=mmap.ACCESS_READ)[:])
""",
    "openat": """
import os
def read(p):
    folder = os.open(os.path.dirname(p) or ".", os.O_RDONLY)
    return int(os.read(os.open(os.path.basename(p), os.O_RDONLY, dir_fd=folder), 99))
""",
    "chdir": """
import os
def read(p):
    back = os.getcwd()
    os.chdir(os.path.dirname(p) or ".")
    try: return int(open(os.path.basename(p)).read())
    finally: os.chdir(back)
""",
    "fopen": """
import ctypes
def read(p):
    c, text = ctypes.CDLL(None), ctypes.create_string_buffer(99)
    c.fopen.restype = ctypes.c_void_p
    c.fgets(text, 99, ctypes.c_void_p(c.fopen(p.encode(), b"r")))
    return int(text.value)
""",
    "sqlite": """
import sqlite3
def read(p): return sqlite3.connect(p).execute("select n from t").fetchone()[0]
""",
    "thread": """
from concurrent.futures import ThreadPoolExecutor
def read(p): return int(ThreadPoolExecutor(1).submit(lambda: open(p).read()).result())
""",
    "fork": """
import os
def read(p):
    if not (pid := os.fork()): os._exit(int(open(p).read()))
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
""",
    "spawn": """
import os
def read(p):
    pid = os.posix_spawnp("sh", ["sh", "-c", 'read n < "$0"; exit $n', p], os.environ)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
""",
    "exec": """
import subprocess
def read(p): return int(subprocess.check_output(["env", "sh", "-c", 'exec cat "$0"', p]))
""",
    "shell tools": """
import subprocess
def read(p): return int(subprocess.check_output(["sh", "-c", 'sort "$0" | awk 1', p]))
""",
    "copy and rename": """
import os, shutil, tempfile
def read(p):
    with tempfile.TemporaryDirectory() as folder:
        os.rename(shutil.copy(p, f"{folder}/a"), f"{folder}/b")
        return int(open(f"{folder}/b").read())
""",
    "link": """
import os, tempfile
def read(p):
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(os.path.abspath(p), f"{folder}/a")
        return int(open(f"{folder}/a").read())
""",
    "opencv": "import cv2\ndef read(p): return int(cv2.imread(p, 0)[0, 0])",
    "pyarrow": """
import pyarrow.parquet
def read(p): return pyarrow.parquet.ParquetFile(p).read()["n"][0].as_py()
""",
    "safetensors": """
import safetensors.numpy
def read(p): return int(safetensors.numpy.load_file(p)["n"][0])
""",
}
WITH_LIBRARIES = ("opencv", "pyarrow", "safetensors")


def write_number(way, file, number):
    """Writes a file from which that way reads this number, which is below 100."""
    (file := Path(file)).parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    if way == "sqlite":
        database = sqlite3.connect(file)
        database.executescript(f"pragma synchronous=off; create table t as select {number} as n")
        database.close()
    elif way == "opencv":
        file.write_bytes(b"P5 1 1 255 " + bytes([number]))
    elif way == "safetensors":
        header = b'{"n":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
        file.write_bytes(len(header).to_bytes(8, "little") + header + bytes([number]))
    elif way == "pyarrow":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"n": [number]}), file)
    else:
        file.write_text(f"{number}\n")
