"""Which container is meant, and which token may go to it."""

import os
from functools import partial
from urllib.parse import unquote, urlsplit

from gridcontainer.client._client import Client, container_of, name_in, relay_in
from gridcontainer.client._tls import user_credential_files
from gridcontainer.home import Home


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must be like https://HOST:PORT")
        if not url.isascii() or not url.isprintable() or " " in url:
            raise ValueError("it must be ASCII, with no spaces")
    except ValueError as error:
        raise ValueError(f"{url}: {error}") from None


def choose_container(
    url: str | None = None,
    token: str | None = None,
    home: Home | None = None,
    on_behalf_of: str | None = None,
) -> Client:
    """The one at `url` or of `home`; failing those, the one that the environment names."""
    if url and home:
        raise ValueError("give a URL or a home, not both")
    url = url or (None if home else os.environ.get("GRIDCONTAINER_URL"))
    if not url:
        if token is not None:
            raise ValueError("a token needs a URL; a home has its own")
        return Client(home=home or Home.default(), on_behalf_of=on_behalf_of)
    check_url(url)
    token = (os.environ.get("GRIDCONTAINER_TOKEN", "") if token is None else token).strip()
    secure = urlsplit(url).scheme == "https"
    if not token.isascii() or not token.isprintable() or not (token or (secure and user_credential_files())):
        other_way = ", or make a proxy with `gridcontainer cert proxy`" if secure else ""
        raise ValueError(f"set GRIDCONTAINER_TOKEN to a token for {url}{other_way}")
    return Client(url=url, token=token, on_behalf_of=on_behalf_of)


def choose_service(
    service: str,
    url: str | None = None,
    token: str | None = None,
    home: Home | None = None,
    on_behalf_of: str | None = None,
) -> tuple[Client, str]:
    """A client, and the name or handle to give it. `service` may also be a URL.

    A service's URL may have come from anywhere, such as a registry. It gets no token that is known to be
    another container's.
    """
    choose = partial(choose_container, on_behalf_of=on_behalf_of)
    if not service.lower().startswith(("http:", "https:")):
        return choose(url, token, home), service
    check_url(service)
    if not (name := unquote(name_in(service))):
        raise ValueError(f"{service} is not a service's URL, which ends in /services/NAME")
    if relay := relay_in(service):  # The credential to send is the manager's.
        service, name = container_of(service).removesuffix(relay), f"gsh://{relay.rpartition('/')[2]}/{name}"
    if token is not None and not url:
        return choose(service, token), name
    named = url or (None if home else os.environ.get("GRIDCONTAINER_URL"))
    if named and _same_container(service, named):
        return choose(named, token), name
    own = home or Home.default()
    if (address := own.address()) and _same_container(service, address.url):
        return choose(home=own), name
    if named or home:
        raise ValueError(
            f"{service} is not in the container of {named or own.path}, so it needs its own token"
        )
    return choose(service), name


def _same_container(one: str, other: str) -> bool:
    """If so, `other` is what gets dialled, so a generous answer sends no token astray."""

    def key(url: str) -> tuple[object, ...]:
        parts = urlsplit(container_of(url))
        host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
        return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80), parts.path

    return key(one) == key(other)
