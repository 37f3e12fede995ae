import os
import pwd
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from krebs_site.launcher import LaunchError
from krebs_site.launcher.home import Home
from krebs_site.launcher.process import Process
from krebs_site.launcher.server import Server

# PostgreSQL is started inside its data folder and knows it only by this name. So the real path may be too long for a
# socket, or lie under a folder that the user whom root runs it as may not enter.
HERE = "/proc/self/cwd"
OPTIONS = {
    "listen_addresses": "",
    "unix_socket_directories": HERE,
    "unix_socket_permissions": "0700",
    "max_connections": "200",
    "io_method": "sync",
    "jit": "off",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",  # A failed statement can hold private text.
}


class Postgres(Server):
    title = "PostgreSQL"

    def __init__(self, home: Home, programs: Path, *, tied: bool) -> None:
        super().__init__(home, programs, tied=tied)
        self.process = Process(home, "postgres", stop_signal=signal.SIGINT)

    def spawn(self) -> None:
        if not self.home.postgres.exists():
            self._create_cluster()
        self._clear_remains()
        options = [f"--{name}={value}" for name, value in OPTIONS.items()]
        self.process.start_logged(
            [self.programs / "postgres", "-D", HERE, *options],
            if_orphaned=signal.SIGINT if self.tied else None,
            **_inside(self.home.postgres),
        )

    def answers(self) -> bool:
        try:
            psycopg.connect(self.home.database_url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self) -> None:
        super().stop()
        self._clear_remains()

    def _create_cluster(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half-made database.
        draft = self.home.postgres.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if owner := _stand_in_for_root():
            os.chown(draft, owner.pw_uid, owner.pw_gid)
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        self._run(draft, "initdb", "-D", HERE, "--username=krebs", "--auth=trust", *locale)
        self._run(draft, "postgres", "--single", "-D", HERE, "postgres", sql="CREATE DATABASE krebs")
        draft.rename(self.home.postgres)

    def _run(self, folder: Path, program: str, *arguments: str, sql: str = "") -> None:
        try:
            done = subprocess.run(
                [self.programs / program, *arguments], input=sql, capture_output=True, text=True, **_inside(folder)
            )
        except PermissionError as error:
            raise LaunchError(
                f"PostgreSQL's user may not run {self.programs / program}. "
                "Set KREBS_CACHE to a folder that every user can read, such as /var/cache/krebs."
            ) from error
        if done.returncode:
            self.process.log.write_text(done.stdout + done.stderr)
            raise LaunchError(f"The database could not be created. The reason is in {self.process.log}.")

    def _clear_remains(self) -> None:
        """After a kill, backends may linger, and the lock files may name a process that is now somebody else."""
        for process in psutil.process_iter(["name"]):
            with suppress(psutil.Error):
                if process.info["name"] == "postgres" and process.cwd() == str(self.home.postgres):
                    process.kill()
                    while process.status() != psutil.STATUS_ZOMBIE:
                        with suppress(psutil.TimeoutExpired):
                            process.wait(0.05)
        for name in ("postmaster.pid", ".s.PGSQL.5432.lock"):
            (self.home.postgres / name).unlink(missing_ok=True)


def _stand_in_for_root() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _inside(folder: Path) -> dict[str, Any]:
    options: dict[str, Any] = {"cwd": folder, "env": {"TZ": "UTC"}}
    if owner := _stand_in_for_root():
        options |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
    return options
