"""What only one Krebs can have: a home, and a port."""

import errno
import fcntl
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from krebs_site.launcher import LaunchError
from krebs_site.launcher.home import Home
from krebs_site.launcher.locks import locked


@contextmanager
def claim_home(home: Home) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home.run / "up.lock", fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise LaunchError(
                f"Krebs is already running in {home.path}. Stop it first, or set KREBS_HOME to another folder."
            ) from None
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LaunchError(f"Port {port} is taken. Choose another with --port or HTTP_PORT.") from None
        if error.errno == errno.EACCES:
            raise LaunchError(f"Port {port} needs root. Choose one above 1023 with --port or HTTP_PORT.") from None
        raise LaunchError(f"{host} is not an address of this machine. Correct --host or HTTP_HOST.") from None


def free_port() -> int:
    with listen("127.0.0.1", 0) as probe:
        return int(probe.getsockname()[1])
