import contextlib

from gridcontainer.client import Client


def as_user(pool, name, *levels):
    """The environment in which the command and the examples are this user."""
    return {"GRIDCONTAINER_URL": pool.url, "GRIDCONTAINER_TOKEN": pool.user(name, *levels)}


def client_with(variables):
    return contextlib.closing(
        Client(url=variables["GRIDCONTAINER_URL"], token=variables["GRIDCONTAINER_TOKEN"])
    )
