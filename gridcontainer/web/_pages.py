"""One HTML document for every page, and the files that it loads. None of those holds any data."""

import functools
import html
import importlib.util
from collections.abc import Iterable
from pathlib import Path
from string import Template
from urllib.parse import quote

from aiohttp import hdrs, web

from gridcontainer import plugins
from gridcontainer.soap import NotFound

_OWN = "core"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# With trusted types, no string can become markup or a script. The one policy is for parsing SOAP.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types xml"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@functools.cache
def _folders() -> dict[str, Path]:
    """An entry point of `gridcontainer.pages` names a package, whose folder `static` has `pages.js`."""
    specs = {name: importlib.util.find_spec(one.module) for name, one in plugins.installed("pages").items()}
    origins = {name: spec.origin for name, spec in specs.items() if spec and spec.origin} | {_OWN: __file__}
    return {name: Path(origin).with_name("static") for name, origin in origins.items()}


def plugin_names() -> list[str]:
    return sorted(_folders().keys() - {_OWN})


def wants_page(request: web.Request) -> bool:
    return request.method == hdrs.METH_GET and "text/html" in request.headers.get(hdrs.ACCEPT, "")


def shell(request: web.Request, services: Iterable[str] = (), *, status: int = 200) -> web.Response:
    """`services` are listed for a reader that runs no scripts."""
    root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"  # A proxy may put us under a path.
    styles = (f'<link rel="stylesheet" href="{root}static/{quote(one)}/pages.css">' for one in plugin_names())
    items = (
        f'<li><a href="{root}services/{quote(name)}?wsdl">{html.escape(name)}</a></li>' for name in services
    )
    text = Template((_folders()[_OWN] / "index.html").read_text()).substitute(
        root=root, styles="".join(styles), services="".join(items)
    )
    headers = {**_HEADERS, "Cache-Control": "no-store", "Vary": "Accept"}
    return web.Response(status=status, text=text, content_type="text/html", headers=headers)


async def static_file(request: web.Request) -> web.StreamResponse:
    folder = _folders().get(request.match_info["plugin"])
    files = {file.name: file for file in folder.iterdir() if file.suffix in _TYPES} if folder else {}
    if not (file := files.get(request.match_info["name"])):
        raise NotFound("there is no such file")
    headers = {**_HEADERS, "Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"}
    return web.FileResponse(file, headers=headers)
