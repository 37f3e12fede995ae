"""Several backends as one tree: a path belongs to the route with the longest prefix, in whole names."""

import errno
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

from tools.backends.base import Backend, failure
from tools.backends.paths import glob_matcher, join, relative, within
from tools.backends.protocol import EditResult, FileInfo, GrepMatch, ReadResult, WriteResult
from tools.backends.reading import MAX_LINES
from tools.backends.ripgrep import SKIPPED_FOLDERS
from tools.backends.routes import Route


class CompositeBackend(Backend):
    def __init__(self, routes: Iterable[Route]) -> None:
        self.routes = sorted(routes, key=lambda route: (route.prefix == ".", -len(route.prefix)))

    def route(self, path: str) -> Route:
        return next(route for route in self.routes if within(path, route.prefix))

    def locate(self, path: str) -> tuple[Backend, str]:
        route = self.route(path)
        return route.backend, relative(path, route.prefix)

    def routes_under(self, path: str) -> list[Route]:
        return [route for route in self.routes if route.prefix not in (path, ".") and within(route.prefix, path)]

    def is_fixed(self, path: str) -> bool:
        """Whether a folder exists because of the routes, so that it cannot be deleted or replaced."""
        return any(within(route.prefix, path) for route in self.routes)

    def changeable(self, path: str) -> tuple[Backend, str]:
        if self.is_fixed(path):
            raise failure(errno.EISDIR)
        return self.locate(path)

    def resolve(self, path: str) -> str:
        route = self.route(path)
        return join(route.prefix, route.backend.resolve(relative(path, route.prefix)))

    def info(self, path: str) -> FileInfo | None:
        backend, inner = self.locate(path)
        found = backend.info(inner)
        if self.is_fixed(path) and not (found and found.kind == "directory"):
            return FileInfo(path, "directory")
        return found and replace(found, path=path)

    def ls_info(self, path: str = ".") -> list[FileInfo]:
        route = self.route(path)
        mounted = {join(path, relative(below.prefix, path).split("/")[0]) for below in self.routes_under(path)}
        try:
            own = route.backend.ls_info(relative(path, route.prefix))
        except (FileNotFoundError, NotADirectoryError):
            if not mounted:
                raise
            own = []
        entries = {entry.path: entry for entry in (seen_from_root(route, entry) for entry in own)}
        entries.update({folder: FileInfo(folder, "directory") for folder in mounted})
        return [entries[name] for name in sorted(entries)]

    def open(self, path: str) -> BinaryIO:
        backend, inner = self.locate(path)
        return backend.open(inner)

    def read(self, path: str, offset: int = 1, limit: int = MAX_LINES) -> ReadResult:
        backend, inner = self.locate(path)
        return backend.read(inner, offset, limit)

    def read_link(self, path: str) -> str:
        backend, inner = self.locate(path)
        return backend.read_link(inner)

    def save(self, path: str, stream: BinaryIO, mode: int | None = None) -> WriteResult:
        backend, inner = self.changeable(path)
        return replace(backend.save(inner, stream, mode), path=path)

    def write(self, path: str, content: str) -> WriteResult:
        backend, inner = self.changeable(path)
        return replace(backend.write(inner, content), path=path)

    def edit(self, path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        backend, inner = self.changeable(path)
        return replace(backend.edit(inner, old_string, new_string, replace_all), path=path)

    def make_link(self, path: str, target: str) -> None:
        backend, inner = self.changeable(path)
        backend.make_link(inner, target)

    def make_directory(self, path: str) -> None:
        backend, inner = self.locate(path)
        backend.make_directory(inner)

    def delete(self, path: str) -> None:
        backend, inner = self.changeable(path)
        backend.delete(inner)

    def glob_info(self, pattern: str, path: str = ".") -> Iterator[FileInfo]:
        if self.routes_under(path):
            return super().glob_info(pattern, path)
        route = self.route(path)
        return (
            seen_from_root(route, entry) for entry in route.backend.glob_info(pattern, relative(path, route.prefix))
        )

    def grep_raw(self, pattern: str, path: str = ".", glob: str = "") -> Iterator[GrepMatch]:
        first, below = self.route(path), self.routes_under(path)
        inner = relative(path, first.prefix)
        if not below or first.backend.info(inner):
            yield from self.grep_route(first, pattern, inner, glob)
        wanted = glob_matcher(glob)
        for route in below:
            if not SKIPPED_FOLDERS.isdisjoint(relative(route.prefix, path).split("/")):
                continue
            yield from (
                match for match in self.grep_route(route, pattern, ".", "") if wanted(relative(match.path, path))
            )

    def grep_route(self, route: Route, pattern: str, inner: str, glob: str) -> Iterator[GrepMatch]:
        for match in route.backend.grep_raw(pattern, inner, glob):
            path = join(route.prefix, match.path)
            if self.route(path) is route:
                yield replace(match, path=path)


def seen_from_root(route: Route, entry: FileInfo) -> FileInfo:
    return entry if route.prefix == "." else replace(entry, path=join(route.prefix, entry.path))
