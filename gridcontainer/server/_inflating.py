"""Compressed bodies. aiohttp would also inflate what it throws away after refusing anyone."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from aiohttp import hdrs, web

from gridcontainer.server._ways import PIECE_BYTES
from gridcontainer.soap import InvalidRequest

_GZIP = 16 + zlib.MAX_WBITS


def _encoding_of(request: web.Request) -> str:
    return request.headers.get(hdrs.CONTENT_ENCODING, "").strip().lower()


def is_compressed(request: web.Request) -> bool:
    """Some clients put a character set in that header."""
    return _encoding_of(request) in ("gzip", "deflate", "br", "zstd")


def inflated(request: web.Request, sent: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Nothing is inflated before it is asked for."""
    # Some clients flush their gzip stream and never close it. A message's XML shows whether it is whole.
    must_end = request.method != hdrs.METH_POST or _encoding_of(request) != "gzip"
    return _inflate(_encoding_of(request), sent, must_end) if is_compressed(request) else sent


async def _inflate(encoding: str, sent: AsyncIterator[bytes], must_end: bool) -> AsyncIterator[bytes]:
    if encoding not in ("gzip", "deflate"):
        raise InvalidRequest(f"a request may be compressed with gzip or deflate, and not {encoding}")
    inflater = None
    async for data in sent:
        piece = b""
        while data or len(piece) == PIECE_BYTES:
            if data and (inflater is None or inflater.eof):  # Several streams may follow one another.
                has_header = data[0] & 0xF == zlib.DEFLATED  # Many clients leave deflate's out.
                bits = _GZIP if encoding == "gzip" else zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
                inflater = zlib.decompressobj(bits)
            assert inflater
            try:
                piece = inflater.decompress(data, PIECE_BYTES)
            except zlib.error:
                raise InvalidRequest(f"the request is not valid {encoding} data") from None
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if piece:
                yield piece
            await asyncio.sleep(0)
    if must_end and inflater and not inflater.eof:
        raise InvalidRequest(f"the request's {encoding} data is cut short")
