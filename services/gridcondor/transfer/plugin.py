"""The built-in transfer plug-in, for http, https and file URLs: run as a script, in a job's account.

It speaks version 2 of HTCondor's protocol, as any other plug-in does. It is run once for all of a job's files
in one direction, and imports little so as to start fast.
"""

import base64
import contextlib
import functools
import http.client
import json
import os
import shutil
import ssl
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

METHODS = ("file", "http", "https")
STALL_SECONDS = 120
# Variables that name a file: a certificate and its key to show to https servers, and more CAs to believe.
CREDENTIAL_VARIABLE, TRUST_VARIABLE = "GRIDCONTAINER_TRANSFER_CREDENTIAL", "GRIDCONTAINER_TRANSFER_CAS"
_PAUSES = (0.5, 2.0)  # Before each further try.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_BLOCK_BYTES = 2**20


class Failure(Exception):
    def __init__(self, words: str, *, passing: bool = False) -> None:
        super().__init__(words)
        self.passing = passing


def transfer(url: str, path: str, *, upload: bool, memo: str = "") -> None:
    parts = urlsplit(url)
    if parts.scheme not in METHODS:
        raise Failure(f"{parts.scheme}:// needs a token, and this pool hands out none")
    if parts.scheme == "file":
        if parts.netloc not in ("", "localhost"):
            raise Failure("a file URL names a path on the worker, as in file:///data/a")
        other = unquote(parts.path, errors="surrogateescape")
        return _copy(path, other, durable=True) if upload else _copy(other, path, durable=False)
    for pause in (*_PAUSES, None):
        try:
            with _explained():
                return _put(parts, path) if upload else _get(parts, path, memo)
        except Failure as failure:
            if pause is None or not failure.passing:
                raise
            time.sleep(pause)
    return None


def _copy(source: str, target: str, *, durable: bool) -> None:
    if not os.path.isfile(source) and os.path.exists(source):
        raise Failure("it is not a regular file")
    os.makedirs(folder := os.path.dirname(target), exist_ok=True)
    draft = f"{folder}/.gridcontainer-{os.urandom(16).hex()}"
    try:
        shutil.copyfile(source, draft)
        if durable:
            _sync(draft)
        # No one gains access to a file by its being replaced.
        widest = os.stat(target).st_mode | 0o700 if os.path.isfile(target) else 0o777
        os.chmod(draft, os.stat(source).st_mode & widest & 0o755)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    if durable:
        _sync(folder)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _get(parts: SplitResult, path: str, memo: str) -> None:
    conditions = _conditions_in(memo)
    try:
        response = _opened(parts, None, conditions)
    except urllib.error.HTTPError as error:
        if not (conditions and error.code == http.HTTPStatus.NOT_MODIFIED):
            raise
        open(path, "wb").close()
        return os.unlink(memo)
    with response, open(path, "wb") as file:
        shutil.copyfileobj(response, file, _BLOCK_BYTES)
        if response.length:
            raise Failure(f"the connection closed {response.length:,} bytes short of the end", passing=True)
    if memo:
        with open(memo, "w") as note:
            json.dump(_conditions_after(response), note)
    return None


def _conditions_in(memo: str) -> dict[str, str]:
    try:
        with open(memo) as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def _conditions_after(response: http.client.HTTPResponse) -> dict[str, str]:
    if tag := response.getheader("ETag"):
        return {"If-None-Match": tag}
    modified = response.getheader("Last-Modified")
    # A file from this very second could change again, and keep its date.
    return {"If-Modified-Since": modified} if modified and modified != response.getheader("Date") else {}


def _put(parts: SplitResult, path: str) -> None:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        _opened(
            parts, file, {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        ).close()


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        if new.scheme not in ("https", old.scheme):
            raise Failure(f"it redirects from {old.scheme} to {new.scheme}")
        if req.get_method() == "PUT" and code in (
            307,
            308,
        ):  # As storage systems send a client to a disk server.
            body: Any = req.data
            body.seek(0)
            request = urllib.request.Request(newurl, body, dict(req.headers), method="PUT")
        elif not (followed := super().redirect_request(req, fp, code, msg, headers, newurl)):
            return None
        else:
            request = followed
        if old[:2] == new[:2] and (password := req.get_header("Authorization")):
            request.add_unredirected_header("Authorization", password)
        return request


def _opened(
    parts: SplitResult, body: IO[bytes] | None = None, headers: dict[str, str] | None = None
) -> http.client.HTTPResponse:
    user, _, host = parts.netloc.rpartition("@")
    url = quote(parts._replace(netloc=host, fragment="").geturl(), safe="%/:?=&[]@!$'()*+,;~")
    headers = {"User-Agent": "gridcontainer", **(headers or {})}
    request = urllib.request.Request(url, body, headers, method="PUT" if body else "GET")
    if user:
        pair = unquote(user if ":" in user else user + ":")
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
    response: http.client.HTTPResponse = urllib.request.build_opener(_Redirects, _LazyTls).open(
        request, timeout=STALL_SECONDS
    )
    return response


class _LazyTls(urllib.request.HTTPSHandler):
    def __init__(self) -> None:
        urllib.request.AbstractHTTPHandler.__init__(self)

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(http.client.HTTPSConnection, req, context=_trust())


@functools.cache
def _trust() -> ssl.SSLContext:
    """Loading the trusted certificates takes longer than a small transfer does."""
    context = ssl.create_default_context()
    if authorities := os.environ.get(TRUST_VARIABLE):
        context.load_verify_locations(authorities)
    if credential := os.environ.get(CREDENTIAL_VARIABLE):
        context.load_cert_chain(credential)
    return context


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        words = f"the server answered {error.code} {error.reason}"
        raise Failure(words, passing=error.code in _PASSING_STATUSES) from None
    except urllib.error.URLError as error:
        cause = error.reason
        raise Failure(
            getattr(cause, "strerror", None) or str(cause), passing=not isinstance(cause, ssl.SSLError)
        ) from None
    except (http.client.HTTPException, ConnectionError, TimeoutError) as error:
        raise Failure(
            f"the transfer broke off: {error}", passing=not isinstance(error, http.client.InvalidURL)
        ) from None


def main(arguments: list[str]) -> int:
    sys.path[:] = arguments[0].split(os.pathsep)  # The container's, whatever the job's environment says.
    from gridcondor.classad import ClassAd, parse_ads, unparse

    request, answer = (arguments[arguments.index(option) + 1] for option in ("-infile", "-outfile"))
    status, upload = 0, "-upload" in arguments
    with (
        open(request, errors="surrogateescape") as asked,
        open(answer, "w", errors="surrogateescape") as told,
    ):
        for ad in parse_ads(asked.read()):
            url, path, words = ad.get_str("Url"), ad.get_str("LocalFileName"), ""
            try:
                transfer(url, path, upload=upload, memo=ad.get_str("MemoFileName"))
            except (Failure, OSError, ValueError) as error:
                words = getattr(error, "strerror", None) or str(error) or type(error).__name__
            result = ClassAd({"TransferUrl": url, "TransferFileName": path, "TransferSuccess": not words})
            result.update({"TransferError": words} if words else {})
            print(unparse(result), file=told)
            status = status or int(bool(words))
            if status and not upload:
                break  # The job will not run. But of its outputs, all that can be are saved.
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
