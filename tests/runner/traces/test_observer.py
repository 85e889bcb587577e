"""The preloaded library by itself. strace tells what it must have seen."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from runner.observer import accesses
from runner.observer.region import Region, observing
from tests.support.readers import READERS, write_number

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


@pytest.fixture
def observe(tmp_path):
    """Runs a command under the library, and gives what it printed and the accesses below here."""
    region = Region()

    def observe(*command, **more):
        environment = {**os.environ, **more}
        environment |= observing(region, True, environment)
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, check=True
        )
        seen = [each._replace(path=os.path.normpath(each.path)) for each in region.drain(True)]
        return done, [each for each in seen if each.path.startswith(f"{tmp_path}/")]

    yield observe
    region.close()


def paths(seen, *kinds):
    return {each.path for each in seen if each.kind in kinds and each.type == accesses.FILE}


def test_it_sees_every_file_that_strace_sees_opened(observe, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    lines = []
    for number, (way, source) in enumerate(READERS.items()):
        write_number(way, tmp_path / f"data/{number}", number)
        lines += [source, f"assert read('data/{number}') == {number}"]
    lines += ["open('made', 'w').close(); open('log', 'a').close()"]
    lines += [
        "subprocess.run('cp data/0 copy; tar cf all.tar data; sed -i s/0/1/ copy', shell=True)"
    ]
    program = [sys.executable, "-c", "\n".join(lines)]
    log = tmp_path.with_suffix(".strace")
    _, seen = observe("strace", "-ff", "-y", "-o", log, "-e", "trace=open,openat,creat", *program)

    opened = "".join(each.read_text() for each in log.parent.glob(f"{log.name}.*"))
    calls = re.findall(rf"(?m)^(.*) = \d+<({re.escape(str(tmp_path))}/.*)>$", opened)
    files = [(call, path) for call, path in calls if not os.path.isdir(path)]  # noqa: PTH112
    written = {path for call, path in files if re.search("^creat|O_WRONLY|O_RDWR", call)}
    read = {path for call, path in files if not re.search("^creat|O_WRONLY|O_EXCL", call)}
    assert len(read) > len(READERS)
    assert paths(seen, accesses.READ) == read
    assert paths(seen, accesses.WRITTEN, accesses.APPENDED) == written


def test_a_file_is_noted_once_as_it_was_when_first_opened(observe, tmp_path):
    (tmp_path / "a").write_text("12345")
    before = (tmp_path / "a").stat()
    _, seen = observe("sh", "-c", "cat a; cat a; echo more >> a; cat a")
    (read,) = (each for each in seen if each.kind == accesses.READ)
    assert (read.size, read.mtime_ns, read.inode) == (5, before.st_mtime_ns, before.st_ino)


def test_odd_bytes_in_a_path_survive(observe, tmp_path):
    name = os.fsdecode(b"a \xff\n\x01'b")
    (tmp_path / name).touch()
    assert paths(observe("cat", name)[1], accesses.READ) == {f"{tmp_path}/{name}"}


UNCHANGED = r"""
import ctypes, os, signal, threading
c = ctypes.CDLL(None, use_errno=True)
for name in ("open", "access", "opendir", "unlink", "mkdir", "chdir"):
    for path in (b"missing/x", b"file/x", b"", b"x" * 5000, b"/", b"/dev/null"):
        ctypes.set_errno(77)
        if (name, path) != ("unlink", b"/dev/null") and (name, path) != ("chdir", b"/"):
            print(name, len(path), getattr(c, name)(path, 0) in (-1, 0), ctypes.get_errno())
print(c.open(None, 0), ctypes.get_errno(), c.stat(None, None), c.access(None, 0))
os.umask(0); print(oct(os.fstat(os.open(f"new{os.getpid()}", os.O_CREAT, 0o641)).st_mode))
def on_alarm(*_, turn=threading.Lock()):
    if turn.acquire(blocking=False):  # Alarms can come faster than opens end, and would nest.
        open("file").close()
        turn.release()
signal.signal(signal.SIGALRM, on_alarm)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
def work():
    for number in range(2000): os.path.exists(f"{threading.get_ident()}/{number}")
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads: thread.start()
for _ in range(20):
    os.waitpid(os.fork() or (open("file").close(), os._exit(0)), 0)
for thread in threads: thread.join()
signal.setitimer(signal.ITIMER_REAL, 0)
print(sorted(os.listdir("/proc/self/fd")))
"""


def test_results_errno_and_descriptors_are_as_without_it_under_threads_and_signals(
    observe, tmp_path
):
    (tmp_path / "file").touch()
    program = [sys.executable, "-W", "ignore", "-c", UNCHANGED]
    done, seen = observe(*program)
    assert done.stdout == subprocess.check_output(program, cwd=tmp_path)
    assert len({each.path for each in seen if re.search(r"/\d+/\d+$", each.path)}) >= 2000


def test_the_users_own_preload_still_works(observe, tmp_path):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        int open(const char *path, int flags, int mode) {
            int (*next)(const char *, int, int) = dlsym(RTLD_NEXT, "open");
            return next(strcmp(path, "a") ? path : "b", flags, mode);
        }"""
    (tmp_path / "b").write_text("theirs")
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "theirs.so", "-ldl"]
    subprocess.run(build, input=source, text=True, check=True)
    done, seen = observe("cat", "a", LD_PRELOAD=str(tmp_path / "theirs.so"))
    assert (done.stdout, paths(seen, accesses.READ)) == (b"theirs", {f"{tmp_path}/b"})
    assert f"{tmp_path}/theirs.so" in paths(seen, accesses.LOADED)


def test_a_program_runs_on_when_runner_is_gone(tmp_path):
    (tmp_path / "a").write_text("still here")
    environment = os.environ | observing(region := Region(), True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = ["sh", "-c", "echo; read go; read line < a; echo $line; cat a"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as shell:
        shell.stdout.readline()
        region.close()
        assert shell.communicate(b"\n")[0] == b"still here\nstill here"


def test_the_ring_goes_round_and_says_when_it_was_full(tmp_path):
    region, deep = Region(), "/missing" + "/x" * 2000
    code = (
        f"import os, sys\nfor n in range(*map(int, sys.argv[1:])): os.path.exists(f'{deep}/{{n}}')"
    )

    def look(start, stop):
        command = [sys.executable, "-c", code, str(start), str(stop)]
        subprocess.run(command, env=os.environ | observing(region, True), check=True)
        return [int(a.path[len(deep) + 1 :]) for a in region.drain(True) if a.path.startswith(deep)]

    assert look(0, 40_000) + look(40_000, 80_000) == list(range(80_000))
    assert not region.has_lost
    assert len(look(80_000, 150_000)) < 70_000
    assert region.has_lost
    region.close()


def test_under_a_tight_limit_of_address_space_it_takes_none(observe):
    script = f'ulimit -v 500000; "{sys.executable}" -c "bytes(400 << 20); print(1)"'
    assert observe("sh", "-c", script)[0].stdout == b"1\n"
