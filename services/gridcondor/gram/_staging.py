"""Staging one request's files in and out, and cleaning up. Each step may be repeated."""

import asyncio
import contextlib
import os
import posixpath
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from gridcondor.gram import _codebases, _files
from gridcondor.gram._record import Record
from gridcondor.gram._settings import GramSettings
from gridcondor.gram._states import Part
from gridcondor.gram._streams import spare_path
from gridcondor.gram._terms import Terms
from gridcondor.gram._transfers import PROBLEMS, Transfers, explained
from gridcondor.languages import Place
from gridcondor.languages.gram import CLIENT, JobDescription, Transfer, is_within, scheme_of
from gridcondor.languages.submit import url_file_name, without_secrets
from gridcondor.transfer import Move, TransferError, as_user


def source_path(terms: Terms, end: str) -> str:
    return terms.sent(end.removeprefix(CLIENT)) if end.startswith(CLIENT) else end


def target_path(terms: Terms, end: str) -> str:
    return terms.kept(end.removeprefix(CLIENT)) if end.startswith(CLIENT) else end


def _name(end: str) -> str:
    return url_file_name(end) if scheme_of(end) else posixpath.basename(end.removeprefix(CLIENT).rstrip("/"))


@contextlib.contextmanager
def _blamed(place: Place, element: str, doing: str) -> Iterator[None]:
    try:
        yield
    except PROBLEMS as error:
        raise TransferError(str(place.error(f"{element}: {explained(error, doing)}"))) from None


def _blamed_on(one: Transfer) -> contextlib.AbstractContextManager[None]:
    source, destination = (without_secrets(end.removeprefix(CLIENT)) for end in (one.source, one.destination))
    return _blamed(one.place, one.element, f"cannot copy {source} to {destination}")


class Staging:
    def __init__(
        self,
        record: Record,
        jobs: Sequence[JobDescription],
        transfers: Transfers,
        settings: GramSettings,
        cache: str,
    ) -> None:
        self._record, self._terms, self._container = record, record.terms, record.container
        self._transfers, self._settings, self._cache = transfers, settings, cache
        self._uses = Counter(one.source for job in jobs for one in job.stage_in)
        self._tasks: dict[object, asyncio.Task[Any]] = {}
        self._downloads = contextlib.AsyncExitStack()

    async def close(self) -> None:
        """Once no part has anything left to stage in."""
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._downloads.aclose()

    def _once(self, key: object, work: Callable[[], Coroutine[Any, Any, Any]]) -> Awaitable[Any]:
        """The parts of a request share its result, or its failure."""
        if key not in self._tasks:
            self._tasks[key] = self._container.spawn(work(), awaited=True)
        return asyncio.shield(self._tasks[key])

    async def _as_owner(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await as_user(self._terms.account(self._container), function, *arguments)

    async def stage_in(self, part: Part, job: JobDescription) -> None:
        if job.scratch:
            with _blamed(job.place, "scratchDir", f"cannot make {job.scratch}"):
                inside = [job.directory] if is_within(job.directory, job.scratch) else []
                await self._as_owner(_files.make_folders, self._terms.root, [job.scratch, *inside])
        if own := [one for one in job.stage_in if scheme_of(one.source) and self._uses[one.source] == 1]:
            await self._download(part, own)
        for one in job.stage_in:
            if not scheme_of(one.source) or self._uses[one.source] > 1:
                with _blamed_on(one):
                    key = (one.source, one.destination, one.executable)
                    await self._once(key, lambda: self._copy_in(part, one))  # noqa: B023
        for one in job.codebases:
            with _blamed_on(one):
                await self._once((one.source, one.destination), lambda: self._add_codebase(part, one))  # noqa: B023
        if pieces := [piece for path in part.streams.values() for piece in job.parts_of(path)]:
            with contextlib.suppress(OSError):  # The job will say what is wrong with them.
                await self._as_owner(
                    _files.empty, pieces
                )  # Or an earlier job's output would pass for this one's.

    async def _download(self, part: Part, transfers: Sequence[Transfer]) -> None:
        """In one run of each plug-in."""
        async with self._transfers.workplace(self._terms) as folder:
            moves = [Move(one.source, f"{folder}/{index}") for index, one in enumerate(transfers)]
            await self._move(part, transfers, moves, upload=False)
            for one, move in zip(transfers, moves, strict=True):
                with _blamed_on(one):
                    await self._put(part, move.path, one, _files.link)

    async def _move(
        self, part: Part, causes: Sequence[Transfer], moves: Sequence[Move], *, upload: bool
    ) -> None:
        try:
            await self._transfers.move(self._terms, part.credential, moves, upload=upload)
        except PROBLEMS as error:
            named = (
                one
                for one, move in zip(causes, moves, strict=True)
                if f"{without_secrets(move.url)}:" in str(error)
            )
            with _blamed_on(next(named, causes[0])):
                raise

    async def _put(
        self, part: Part, path: str, one: Transfer, how: Callable[[str, str, str, bool], None]
    ) -> None:
        if scheme_of(one.destination):
            await self._transfers.move(
                self._terms, part.credential, await self._uploads(path, one), upload=True
            )
        else:
            destination = target_path(self._terms, one.destination)
            await self._as_owner(how, path, destination, _name(one.source), one.executable)

    async def _copy_in(self, part: Part, one: Transfer) -> None:
        path = source_path(self._terms, one.source)
        if scheme_of(path):
            path = await self._once(("download", path), lambda: self._fetch(part, one.source))
        await self._put(part, path, one, _files.copy_input)

    async def _fetch(self, part: Part, url: str) -> str:
        path = f"{await self._downloads.enter_async_context(self._transfers.workplace(self._terms))}/file"
        await self._transfers.move(self._terms, part.credential, [Move(url, path)], upload=False)
        return path

    async def _add_codebase(self, part: Part, one: Transfer) -> None:
        if scheme_of(one.source):
            content = await self._once(("codebase", one.source), lambda: self._cached(part, one.source))
            await self._put(part, content, one, _files.link)
        else:
            await self._copy_in(part, one)

    async def _cached(self, part: Part, url: str) -> str:
        async with self._transfers.workplace(self._terms) as folder:
            move = Move(url, f"{folder}/file", f"{folder}/memo")
            known = await self._as_owner(_codebases.recall, self._cache, url, move.memo)
            await self._transfers.move(self._terms, part.credential, [move], upload=False)
            keep = self._settings.keep_days * 86_400
            return str(
                await self._as_owner(_codebases.remember, self._cache, url, move.memo, move.path, known, keep)
            )

    async def _uploads(self, path: str, one: Transfer) -> list[Move]:
        base, mark, query = one.destination.partition("?")
        moves = []
        for file in await self._as_owner(_files.files_in, path):
            name = file.name or (_name(one.source) if base.endswith("/") else "")
            url = (
                f"{base.removesuffix('/')}/{quote(os.fsencode(name))}{mark}{query}"
                if name
                else one.destination
            )
            moves.append(Move(url, os.path.join(path, file.name) if file.name else path))
        return moves

    async def stage_out(self, part: Part, job: JobDescription) -> None:
        """One that fails does not stop the others."""
        problems, causes, moves = list[TransferError](), list[Transfer](), list[Move]()
        for one in job.stage_out:
            try:
                with _blamed_on(one):
                    path = source_path(self._terms, one.source)
                    if scheme_of(path):
                        await self._download(part, [one])
                    elif (one.optional or part.fault) and await self._as_owner(_files.absent, [path]):
                        continue
                    elif scheme_of(one.destination):
                        moves += (found := await self._uploads(path, one))
                        causes += [one] * len(found)
                    else:
                        target = target_path(self._terms, one.destination)
                        had = (
                            source_path(self._terms, one.destination)
                            if one.destination.startswith(CLIENT)
                            else None
                        )
                        await self._as_owner(
                            _files.copy, path, target, _name(one.source), one.executable, had
                        )
            except TransferError as problem:
                problems.append(problem)
        await self._move(part, causes, moves, upload=True)
        if problems:
            raise problems[0]

    async def clean_up(self, part: Part, job: JobDescription, home: str) -> None:
        terms, problems = self._terms, []
        spared = [home, terms.root, *filter(None, [terms.folder])]
        streams = {path: spare_path(terms, part, name) for name, path in part.streams.items()}
        scratch = [(job.scratch, "scratchDir", job.place)] if job.scratch else []
        for target, element, place in (*job.clean_up, *scratch):
            try:
                with _blamed(place, element, f"cannot remove {without_secrets(target)}"):
                    if scheme_of(target):
                        raise ValueError("nothing can be removed through a URL")
                    await self._as_owner(_files.clean_up, source_path(terms, target), spared, streams)
            except TransferError as problem:
                problems.append(problem)
        if problems:
            raise problems[0]
