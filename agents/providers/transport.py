"""Sends ready-made bodies through an official SDK's client, and reads the replies as plain JSON.

The SDKs' typed methods copy and encode the whole history for each request and build a model for each event, which at
200 steps costs more than the rest of a step. Their clients still do the authentication, the headers and the pooling.
"""

import json
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

import httpx2
from pydantic_core import from_json

from agents.providers.alarms import alarms
from agents.providers.base import Endpoint, Fault, ProviderError
from agents.providers.encoding import Json
from agents.providers.faults import cut_short, reported_error

CONNECT_TIMEOUT = 10.0
# Given an empty key the SDKs would look for one in the environment, which may belong to another endpoint.
NO_KEY = "none"


class Transport:
    def __init__(self, endpoint: Endpoint, sdk: ModuleType, client_class: type, base_url: str, **options: Any) -> None:
        api_key = endpoint.api_key.strip() or NO_KEY
        if not (api_key.isascii() and api_key.isprintable()):
            raise ProviderError(Fault.AUTHENTICATION, f"The API key of {endpoint.name} has stray characters in it.")
        self.endpoint = endpoint
        self.sdk = sdk
        self.url = _checked_url(endpoint, base_url)
        self.client = client_class(api_key=api_key, base_url=base_url, max_retries=0, **options)
        # The SDKs fill these from the environment whatever the endpoint, and have no switch against it.
        self.client._custom_headers = {}
        self.client.organization = self.client.project = None

    @contextmanager
    def events(self, path: str, body: bytes, timeout: float) -> Iterator[Iterator[Json]]:
        """The reply's events; for a server that does not stream, the whole reply as one."""
        deadline = time.monotonic() + timeout
        with self._translating_errors(timeout):
            response = self.client.post(path, cast_to=httpx2.Response, content=body, stream=True, **_options(timeout))
        with closing(response), alarms().at(deadline, partial(_hang_up, response)):
            yield self._read(response, deadline, timeout)

    def get(self, path: str, timeout: float = 30.0) -> Json:
        with self._translating_errors(timeout):
            response = self.client.get(path, cast_to=httpx2.Response, **_options(timeout))
            return self._parse(response.content, listing=True)

    def post(self, path: str, body: bytes, timeout: float = 120.0) -> Json:
        with self._translating_errors(timeout):
            response = self.client.post(path, cast_to=httpx2.Response, content=body, **_options(timeout))
            return self._parse(response.content)

    def list_models(self, path: str) -> list[str]:
        listing = self.get(path)
        try:
            return [model["id"] for model in listing["data"] or ()]
        except (KeyError, TypeError):
            raise self.foreign_reply() from None

    def foreign_reply(self) -> ProviderError:
        message = f"What {self.endpoint.name} sent from {self.url} is no reply of a model's API. Check the base URL."
        return ProviderError(Fault.BAD_REQUEST, message)

    def _read(self, response: httpx2.Response, deadline: float, timeout: float) -> Iterator[Json]:
        try:
            if "text/event-stream" in response.headers.get("content-type", ""):
                for data in _data_lines(response.iter_bytes()):
                    yield self._parse(data, streaming=True)
            else:
                yield self._parse(response.read())
        except (httpx2.RequestError, self.sdk.APIConnectionError, ProviderError) as error:
            if time.monotonic() < deadline:
                raise error if isinstance(error, ProviderError) else cut_short(self.endpoint) from None
            raise self._timed_out(timeout) from None

    def _parse(self, data: bytes, *, streaming: bool = False, listing: bool = False) -> Json:
        try:
            value = _decode(data)
        except (ValueError, RecursionError):
            raise cut_short(self.endpoint) if streaming else self.foreign_reply() from None
        if listing and isinstance(value, list):  # some servers put nothing around their models
            value = {"data": value}
        if not isinstance(value, dict):
            raise self.foreign_reply()
        if value.get("error") or value.get("type") == "error":
            raise reported_error(self.endpoint, 200, value, {})
        return value

    @contextmanager
    def _translating_errors(self, timeout: float) -> Iterator[None]:
        # `from None`, since the SDK's own message may quote the key.
        try:
            yield
        except self.sdk.APIStatusError as error:
            raise reported_error(self.endpoint, error.status_code, error.body, error.response.headers) from None
        except self.sdk.APIConnectionError as error:
            cause = error.__cause__
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if isinstance(error, self.sdk.APITimeoutError) and not unsent:
                raise self._timed_out(timeout) from None
            message = f"Cannot reach {self.endpoint.name} at {self.url} ({cause}). Check the address, and that it runs."
            raise ProviderError(Fault.CONNECTION, message) from None

    def _timed_out(self, timeout: float) -> ProviderError:
        message = f"{self.endpoint.name} did not finish in {timeout:g} s. Try again, or raise the model's time-out."
        return ProviderError(Fault.TIMEOUT, message, began=True)


def _checked_url(endpoint: Endpoint, base_url: str) -> httpx2.URL:
    """The URL as messages may show it."""
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(base_url)
        if url.scheme in ("http", "https") and url.host:
            return url.copy_with(userinfo=b"", query=None)
    raise ProviderError(Fault.BAD_REQUEST, f"{endpoint.name} needs a base URL such as https://example.com/v1.")


def _decode(data: bytes) -> Any:
    """The quick reader refuses half a character, which must not cost the whole reply."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data.decode(errors="replace"))


def _options(timeout: float) -> Json:
    return {"options": {"timeout": httpx2.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT))}}


def _hang_up(response: httpx2.Response) -> None:
    """Wakes the reader. HTTP time-outs bound each read, so alone they let a trickling reply go on for ever."""
    if not response.is_closed:
        with suppress(OSError):
            connection = response.extensions["network_stream"].get_extra_info("socket")
            # Not the TLS socket's own method, which takes its state away from under the reader.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _data_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each event's data, which these APIs put on one line.

    The SDKs' decoders are private, and drop a last event that no blank line follows.
    """
    for line in _lines(chunks):
        if line.startswith(b"data:") and (data := line[5:].strip()) and data != b"[DONE]":
            yield data


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*unfinished, lines[0]])
            unfinished.clear()
            yield from lines
        unfinished.append(rest)
    yield b"".join(unfinished)
