import json
import re
import socket
import threading
import time
import zlib
from collections import Counter, defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import anthropic_format, chat_format, gemini_format, responses_format
from .scripts import play, select_turn, smallest

# By the end of the path.
FORMATS = {
    "/v1/messages": anthropic_format,
    ":streamRawPredict": anthropic_format,
    "/v1/chat/completions": chat_format,
    "/v1/responses": responses_format,
    ":streamGenerateContent": gemini_format,
}
KEY_HEADERS = ("Authorization", "X-Api-Key", "X-Goog-Api-Key")
WRONG_KEY, WRONG_MODEL = "wrong-key", "no-such-model"
JSON, EVENTS = "application/json", "text/event-stream"
# Every format opens with two events, so the third is the first delta.
EVENTS_BEFORE_A_BREAK = 3


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port=0, keep_bodies=True):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self.last_request = {}
        self.last_headers = {}
        self.raw_bodies = deque(maxlen=None if keep_bodies else 0)
        self.models = ["scripted", "claude-sonnet-5-5"]
        self.ollama_show = {"capabilities": ["completion", "tools"], "parameters": "num_ctx 32768"}
        self.ollama_loaded = []
        self.lock = threading.Lock()
        self.attempts = Counter()
        self.answers = defaultdict(deque)
        self.replays = deque()
        # The turns for the next requests that hold no script.
        self.turns = deque()
        self.price_list = []
        self.connections = set()

    @property
    def bodies(self):
        """Every request for a reply so far, parsed."""
        return [json.loads(raw) for raw in list(self.raw_bodies)]

    def answer(self, title, *values):
        """Queues replies to requests for a schema of this title. A string is sent as it is, anything else as JSON."""
        self.answers[title].extend(values)

    def replay(self, payload, content_type=EVENTS, status=200, headers=None):
        """Queues bytes as the reply to the next request, whatever it asks."""
        self.replays.append((status, payload, content_type, headers))

    def start(self):
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()
        return self

    def stop(self):
        with suppress(OSError):  # This wakes the thread, so that it need not poll.
            self.socket.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        self.record = {"arrived": time.monotonic()}
        raw = self.rfile.read(max(0, int(self.headers.get("Content-Length", 0))))
        self.record["bytes"] = len(raw)
        path = self.path.partition("?")[0]
        wire = next((wire for end, wire in FORMATS.items() if path.endswith(end)), chat_format)
        if path == "/token":  # Google's exchange of a service account's signed assertion
            self.record = None
            return self.respond(200, {"access_token": "google-token", "expires_in": 3600})
        try:
            body = json.loads(raw)
            if named := re.search(r"/models/(.+):stream", path):
                # Vertex's guide to Claude: the model is in the URL, and the version in the body.
                if wire is anthropic_format and ("model" in body or "anthropic_version" not in body):
                    raise ValueError("anthropic_version: Field required; model: Extra inputs are not permitted")
                body |= {"model": named[1], "stream": True}
            if self.has_wrong_key():
                self.respond(401, wire.error(401, f"Incorrect API key provided: {WRONG_KEY}"))
            elif str(body.get("model")).endswith(WRONG_MODEL):
                self.respond(404, wire.error(404, f"model: {WRONG_MODEL}"))
            elif path.endswith("/embeddings"):
                self.respond(200, embeddings(body))
            elif path in ("/api/show", "/api/generate"):
                self.record = None
                self.respond(200, self.server.ollama_show if path == "/api/show" else {"done_reason": "load"})
            elif path.endswith(tuple(FORMATS)):
                self.converse(wire, body, raw)
            else:
                self.record = None
                self.respond(404, anthropic_format.error(404, "Not found"))
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            detail = str(problem) if type(problem) is ValueError else f"malformed request or script: {problem!r}"
            self.respond(400, wire.error(400, detail))

    def has_wrong_key(self):
        self.server.last_headers = {name.lower(): value for name, value in self.headers.items()}
        return any(WRONG_KEY in self.headers.get(name, "") for name in KEY_HEADERS)

    def converse(self, wire, body, raw):
        self.server.raw_bodies.append(raw)
        if self.server.replays:
            self.server.last_request = body
            return self.respond(*self.server.replays.popleft())
        messages, schema = wire.read(body)
        self.server.last_request = body
        turn = self.structured_turn(messages, schema) if schema else self.scripted_turn(messages)
        answer = play(turn, self.record["turn"], body["model"], len(raw))
        if wire is anthropic_format:
            wire.sign_answer(answer, body)
        failure = self.failure_due(turn.get("errors", []))
        time.sleep(turn.get("delay", 0))
        status, message = failure.get("status", 529), failure.get("message", "A scripted error")
        if failure and not (failure.get("mid_stream") or failure.get("cut")):
            headers = {"Retry-After": failure["retry_after"]} if "retry_after" in failure else None
            return self.respond(status, wire.error(status, message), headers=headers)
        if not body.get("stream"):
            return self.respond(200, wire.whole(answer))
        events = list(wire.events(answer))
        if failure:
            events[EVENTS_BEFORE_A_BREAK:] = [] if failure.get("cut") else [wire.stream_error(status, message)]
        return self.send(200, [wire.frame(event).encode() for event in events], EVENTS, pace=turn.get("pace", 0))

    def scripted_turn(self, messages):
        self.record["task"], self.record["turn"], turn = select_turn(messages)
        return self.server.turns.popleft() if self.server.turns and not self.record["task"] else turn

    def structured_turn(self, messages, schema):
        self.record.update(task="", turn=0, schema=schema.get("title", ""))
        with suppress(ValueError):  # such a request may quote only a part of the script
            self.record["task"], self.record["turn"], _ = select_turn(messages)
        with self.server.lock:
            queued = self.server.answers[self.record["schema"]]
            value = queued.popleft() if queued else smallest(schema, schema)
        return {"text": value if isinstance(value, str) else json.dumps(value)}

    def failure_due(self, errors):
        if not errors:
            return {}
        key = self.record["task"], self.record["turn"]
        with self.server.lock:
            attempt = self.server.attempts[key]
            self.server.attempts[key] += 1
        return errors[attempt] if attempt < len(errors) else {}

    def do_GET(self):
        self.record = None
        path = self.path.partition("?")[0]
        if path == "/requests":
            with self.server.lock:
                log = list(self.server.requests)
                if self.command == "DELETE":
                    self.server.requests.clear()
            self.respond(200, log)
        elif self.has_wrong_key():
            self.respond(401, anthropic_format.error(401, f"Incorrect API key provided: {WRONG_KEY}"))
        elif path.endswith(("/v1/models", "/v1beta/openai/models", "/v1/key")):
            self.respond(200, {"data": [{"id": name} for name in self.server.models], "has_more": False})
        elif path == "/prices":
            self.respond(200, self.server.price_list)
        elif path == "/api/ps":
            self.respond(200, {"models": self.server.ollama_loaded})
        else:
            self.respond(404, anthropic_format.error(404, "Not found"))

    do_DELETE = do_GET

    def respond(self, status, payload, content_type=JSON, headers=None):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send(status, [data], content_type, headers)

    def send(self, status, frames, content_type, headers=None, pace=0):
        # Logged before the write, so a client that has its reply always finds its record.
        if self.record is not None:
            self.record.update(status=status, stream=content_type == EVENTS, finished=time.monotonic())
            with self.server.lock:
                self.server.requests.append(self.record)
        self.send_response(status)
        length = sum(map(len, frames))
        for name, value in {"Content-Type": content_type, "Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for frame in frames if pace else [b"".join(frames)]:
            self.wfile.write(frame)
            time.sleep(pace)

    def log_message(self, format, *args):
        """Stay quiet; GET /requests is the log."""


def embeddings(body, dimensions=384):
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = []
    for index, text in enumerate(texts):
        counts = Counter(zlib.crc32(word.encode()) % dimensions for word in re.findall(r"\w+", text.lower()) or [""])
        length = sum(count * count for count in counts.values()) ** 0.5
        vector = [counts[axis] / length for axis in range(dimensions)]
        data.append({"object": "embedding", "index": index, "embedding": vector})
    tokens = sum(map(len, texts)) // 4
    return {"data": data, "model": body["model"], "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}
