"""Which files go to or come from URLs, and the request and answer of HTCondor's plug-in protocol."""

import os
import re
import shutil
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from gridcondor.classad import ClassAd, ClassAdSyntaxError, parse_ads, unparse
from gridcondor.languages.submit import output_remaps, url_file_name, url_scheme, urls_in, without_secrets
from gridcondor.transfer._disk import open_regular
from gridcondor.transfer._plan import STDERR, STDOUT, Source, TransferError, destinations

REQUEST, ANSWER, COMPLAINTS = "in", "out", "err"
_MOST_ANSWER_BYTES = 64 * 2**20
_MOST_WORDS = 1000


class Move(NamedTuple):
    url: str
    path: str
    # For a download that has been made before: a file in which the built-in plug-in keeps what the server
    # said of it. If it has not changed since, the plug-in writes an empty file and removes this one.
    memo: str | None = None


class Answer(NamedTuple):
    size: int  # Of the files that were moved.
    failed: int | None  # The index of the first move that was not made.
    words: str  # What the plug-in said of it.


def downloads(job: ClassAd, scratch: str) -> list[Move]:
    moves = {}
    for attribute in ("TransferInput", "In") if job.get_bool("TransferIn", True) else ("TransferInput",):
        for url in urls_in(attribute, job.get_str(attribute)):
            if not (name := url_file_name(url)):
                raise TransferError(f"{without_secrets(url)} has no path to name the file by")
            moves[name] = Move(url, f"{scratch}/{name}")
    return list(moves.values())


def uploads(job: ClassAd, outputs: Sequence[Source]) -> tuple[list[Move], list[Source]]:
    """The outputs that go to URLs, and the rest, which go back to the submitter."""
    attributes = ("TransferOutputRemaps", "OutputDestination", "Out", "Err")
    if not (outputs and any("://" in job.get_str(name) for name in attributes)):
        return [], list(outputs)
    places, everything = destinations(job, [one.file for one in outputs]), job.get_str("OutputDestination")
    written = sorted(filter(url_scheme, output_remaps(job).values()), key=len, reverse=True)
    moves, rest = [], []
    for source in outputs:
        place, is_stream = places[source.file.name], source.file.name in (STDOUT, STDERR)
        if everything and place == everything:
            place = _below(everything, source.file.name)
        elif url_scheme(place):
            if (base := next((url for url in written if place.startswith(url)), place)) != place:
                place = _below(base, place[len(base) :])
        elif everything and not is_stream:
            place = _below(everything, place)
        else:
            rest.append(source)
            continue
        if not source.file.directory:
            moves.append(Move(place, source.path))
    return moves, rest


def _below(url: str, name: str) -> str:
    base, mark, query = url.partition("?")
    return f"{base.removesuffix('/')}/{quote(os.fsencode(name.lstrip('/')))}{mark}{query}"


def write_request(folder: str, moves: Sequence[Move]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder, 0o700)
    ads = [ClassAd({"Url": move.url, "LocalFileName": move.path}) for move in moves]
    for ad, move in zip(ads, moves, strict=True):
        ad.update({"MemoFileName": move.memo} if move.memo else {})
    # One to a line, as HTCondor writes them. The answer exists beforehand, since a plug-in may not create it.
    for name, text in ((REQUEST, "".join(f"{unparse(ad)}\n" for ad in ads)), (ANSWER, "")):
        with open(f"{folder}/{name}", "wb") as file:
            file.write(text.encode(errors="surrogateescape"))


def read_answer(folder: str, moves: Sequence[Move], succeeded: bool, itemized: bool) -> Answer:
    """`succeeded` is by the exit status. An `itemized` answer must also vouch for each move."""
    results = {ad.get_str("TransferUrl"): ad for ad in _ads_in(f"{folder}/{ANSWER}")} if itemized else {}
    complaints = _text_of(f"{folder}/{COMPLAINTS}").strip()[-_MOST_WORDS:]
    shutil.rmtree(folder, ignore_errors=True)
    refusals = [ad for ad in results.values() if not ad.get_bool("TransferSuccess")]
    unanswered = [index for index, move in enumerate(moves) if itemized and move.url not in results]
    if refusals:
        url, words = refusals[0].get_str("TransferUrl"), refusals[0].get_str("TransferError")
        return Answer(
            0, next((index for index, move in enumerate(moves) if move.url == url), 0), words[:_MOST_WORDS]
        )
    if not succeeded:
        return Answer(0, next(iter(unanswered), 0), complaints)
    # Some plug-ins report a URL in another form than they were given it, so only the count is held to.
    if itemized and len(results) < len({move.url for move in moves}):
        return Answer(0, unanswered[0], complaints or "the plug-in gave no result for it")
    for index, move in enumerate(moves):
        if not os.path.exists(move.path):
            return Answer(0, index, "the plug-in reported success, but there is no file")
    return Answer(sum(os.path.getsize(move.path) for move in moves), None, "")


def _text_of(path: str) -> str:
    try:
        with open_regular(path) as file:
            return file.read(_MOST_ANSWER_BYTES).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return ""


def _ads_in(path: str) -> list[ClassAd]:
    try:
        return list(parse_ads(_text_of(path)))
    except ClassAdSyntaxError:
        return []


def discreet(words: str, url: str) -> str:
    """A plug-in's words on one line, without the URL's secrets, whether or not it quotes the URL whole."""
    parts = re.match(r"[^:]*://(?:([^/]*)@)?[^?#]*(?:[?#](.*))?", url, re.DOTALL)
    assert parts
    user, query = parts[1] or "", parts[2] or ""
    values = (pair.rpartition("=")[2] for pair in query.split("&"))
    secrets = [user, user.partition(":")[2], query, *(value for value in values if len(value) >= 8)]
    for secret in filter(None, secrets):
        words = words.replace(secret, "...").replace(unquote(secret), "...")
    return " ".join(without_secrets(words).split())
