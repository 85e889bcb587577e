"""Signals that a thread other than the main one gets."""

import signal
import socket
import threading
import time

import psutil
import pytest

from runner.signals import Interrupted, Signals


def signal_itself(number):
    time.sleep(0.2)  # for the main thread to be waiting
    signal.pthread_kill(threading.get_ident(), number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_another_thread_breaks_the_main_threads_wait(number):
    waited_out = threading.Event()
    (timer := threading.Timer(30, waited_out.set)).start()
    with pytest.raises(Interrupted) as stop, Signals():
        threading.Thread(target=signal_itself, args=[number]).start()
        waited_out.wait()
    timer.cancel()
    assert (stop.value.signal_number, waited_out.is_set()) == (number, False)


def test_the_callers_event_loop_still_hears_of_signals_and_all_is_put_back():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setblocking(False)
        ours.settimeout(30)
        before = signal.set_wakeup_fd(theirs.fileno())
        descriptors = psutil.Process().num_fds()
        heard = set()
        for _ in range(200):
            with Signals(held=True):
                signal.raise_signal(signal.SIGTERM)
            heard.add(ours.recv(10))
        assert signal.set_wakeup_fd(before) == theirs.fileno()
        assert heard == {bytes([signal.SIGTERM])}
        assert signal.SIGURG not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        assert psutil.Process().num_fds() <= descriptors
        assert signal.getsignal(signal.SIGURG) == signal.SIG_DFL
