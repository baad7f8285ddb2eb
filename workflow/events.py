"""Sleeping until a child process ends."""

import contextlib
import select
import signal
import socket
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def child_exits() -> Iterator[Callable[[float], None]]:
    """Yield `wait(seconds)`, which returns early if a child has ended since the last wait."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def wait(seconds: float) -> None:
        if select.select([receiver], [], [], seconds)[0]:
            receiver.recv(4096)

    old_handler = signal.signal(signal.SIGCHLD, lambda *_: None)  # Only a handled signal reaches the socket.
    old_descriptor = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    try:
        yield wait
    finally:
        signal.set_wakeup_fd(old_descriptor)
        signal.signal(signal.SIGCHLD, old_handler)
        receiver.close()
        sender.close()
