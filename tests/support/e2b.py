"""A stand-in for E2B, from `spec/openapi.yml` and `spec/envd/process/process.proto` of e2b-dev/E2B.

A machine is a folder, and its processes run in bubblewrap with that folder as their root and no network. The network
settings are checked and recorded, but not played. Processes are served by the Connect protocol, in JSON.
"""

import base64
import json
import os
import re
import secrets
import selectors
import shutil
import struct
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network

KEY = "e2b_" + "0" * 40
LONGEST_LIFE = 3600
END_OF_STREAM = 2


class Refusal(Exception):
    pass


class Machine:
    def __init__(self, folder, asked):
        self.id, self.token, self.template = secrets.token_hex(10), secrets.token_hex(16), asked["templateID"]
        self.root, self.processes, self.created_with = folder / self.id, {}, asked
        self.root.mkdir(parents=True)
        self.set_network(asked.get("network", {}))
        self.live_for(asked.get("timeout", 15))

    def set_network(self, network):
        try:
            list(map(ip_network, network.get("denyOut", ())))
        except ValueError:
            raise Refusal(400, "Domain names are not supported for deny rules") from None
        has_domains = any(re.search("[a-z]", each) for each in network.get("allowOut", ()))
        if has_domains and "0.0.0.0/0" not in network.get("denyOut", ()):
            raise Refusal(400, "When allowing domains, all other traffic must be denied")
        self.network = network

    def live_for(self, seconds):
        if seconds > LONGEST_LIFE:
            raise Refusal(400, "Timeout cannot be greater than 1 hours")
        self.ends_at = time.monotonic() + seconds

    def start(self, bwrap, config):
        system = ["--ro-bind", "/usr", "/usr", "--ro-bind-try", "/etc/alternatives", "/etc/alternatives"]
        system += [word for name in ("bin", "lib", "lib64") for word in ("--ro-bind-try", f"/{name}", f"/{name}")]
        isolation = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--cap-add", "ALL", "--die-with-parent"]
        isolation += ["--unshare-user", "--uid", "0", "--gid", "0"] if os.geteuid() else []
        mounts = ["--bind", self.root, "/", *system, "--proc", "/proc", "--dev", "/dev", "--dir", "/tmp"]
        command = [bwrap, *isolation, *mounts, "--chdir", config.get("cwd", "/"), config["cmd"], *config["args"]]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, env=config.get("envs", {}), bufsize=0, **pipes)
        self.processes[process.pid] = process
        return process

    def end(self):
        for process in list(self.processes.values()):
            process.kill()
            process.wait()
        subprocess.run(["chmod", "-R", "u+rwX", self.root], capture_output=True)
        shutil.rmtree(self.root, ignore_errors=True)


class E2B(ThreadingHTTPServer):
    """`trouble` is a status for every new machine. `received` counts the bytes of all requests' bodies."""

    def __init__(self, folder, bwrap):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.folder, self.bwrap = f"http://127.0.0.1:{self.server_port}", folder, bwrap
        self.machines, self.made, self.received, self.trouble = {}, 0, 0, None
        self.environment = {"E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url, "E2B_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.expire()

    @property
    def machine(self):
        (only,) = self.machines.values()
        return only

    def expire(self):
        while self.machines:
            self.machines.popitem()[1].end()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.body()
        self.server.received += len(body)
        try:
            if self.path.startswith(("/process.Process/", "/health")):
                return self.in_a_machine(body)
            if self.headers["X-API-Key"] != KEY:
                raise Refusal(401, "Invalid API key")
            return self.answer(*self.manage(json.loads(body or "{}")))
        except Refusal as refusal:
            return self.answer(refusal.args[0], {"code": refusal.args[0], "message": refusal.args[1]})

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while not pieces or pieces[-1]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    def manage(self, asked):
        name, action = re.fullmatch(r"(?:/v2)?/sandboxes(?:/(\w+))?(?:/(\w+))?", self.path).groups()
        if not name:
            if self.server.trouble:
                raise Refusal(self.server.trouble, "Not now")
            machine = Machine(self.server.folder, asked)
            self.server.machines[machine.id], self.server.made = machine, self.server.made + 1
        elif not (machine := self.server.machines.get(name)):
            raise Refusal(404, f"sandbox {name} does not exist or you have no access to it")
        elif self.command == "DELETE":
            self.server.machines.pop(name).end()
        elif action == "network":
            machine.set_network(asked)
        else:
            machine.live_for(asked["timeout"])
        if name and action != "connect":
            return 204, None
        told = {"templateID": machine.template, "sandboxID": machine.id, "clientID": "1", "envdVersion": "0.6.4"}
        return 200 if name else 201, told | {"envdAccessToken": machine.token}

    def in_a_machine(self, body):
        if not (machine := self.server.machines.get(self.headers["E2b-Sandbox-Id"])):
            raise Refusal(502, "The sandbox was not found")
        if self.path == "/health":
            return self.answer(204, None)
        if self.headers["X-Access-Token"] != machine.token:
            raise Refusal(401, "unauthorized access")
        if self.path.endswith("/Start"):
            return self.follow(machine.start(self.server.bwrap, json.loads(body[5:])["process"]))
        asked = json.loads(body)
        try:
            with open(machine.processes[asked["process"]["pid"]].stdin.fileno(), "wb", closefd=False) as stdin:
                stdin.write(base64.b64decode(asked["input"]["stdin"]))
        except (OSError, ValueError):
            return self.answer(404, {"code": "not_found", "message": "process not found"})
        return self.answer(200, {})

    def follow(self, process):
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with process, selectors.DefaultSelector() as selector:
            self.emit({"event": {"start": {"pid": process.pid}}})
            for name in ("stdout", "stderr"):
                selector.register(getattr(process, name), selectors.EVENT_READ, name)
            while selector.get_map():
                for key, _ in selector.select():
                    if data := os.read(key.fd, 32 << 10):
                        self.emit({"event": {"data": {key.data: base64.b64encode(data).decode()}}})
                    else:
                        selector.unregister(key.fileobj)
            if process.wait() < 0:
                self.close_connection = True  # The machine is gone, and says no more.
                return
        self.emit({"event": {"end": {"exitCode": process.returncode, "exited": True}}})
        self.emit({}, END_OF_STREAM)
        with suppress(OSError):
            self.wfile.write(b"0\r\n\r\n")

    def emit(self, message, flags=0):
        data = json.dumps(message).encode()
        with suppress(OSError):  # A process outlives its caller.
            self.wfile.write(b"%x\r\n%s%s\r\n" % (len(data) + 5, struct.pack(">BI", flags, len(data)), data))

    def answer(self, status, value):
        data = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
