"""What a job needs that only some workers have: a universe, a kind of URL, a service of the Starter.

A user can replace Requirements, and an owner can put HasJava in the ad of a worker that would not know what
to do with the job. So the pool matches on these tests as well, which follow from the job's other attributes.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gridcondor.classad import ClassAd, Expr, parse_expr, unparse

from ._features import Feature, Unsupported, describe, trigger_of
from ._file_lists import URL_COMMANDS, job_plugins, url_scheme, urls_in
from ._grid import GRID
from ._universes import STANDARD, UNIVERSE_NAME, VANILLA, image_kind, universe_of


class Need(NamedTuple):
    test: Expr
    """True of the workers that have it."""
    feature: Unsupported
    """Its reason is for a pool where none has."""
    universe: str | None = None


_ON_EVERY_WORKER = (None, "vanilla", "local", "scheduler")
_CLAUSE_NAMES = {"java": "HasJava", "parallel": "HasMPI", "standard": "HasRemoteSyscalls"}
_IMAGE = Feature(
    {
        "DockerImage": "docker_image",
        "ContainerImage": "container_image",
        "WantDocker": "universe = docker",
        "WantContainer": "universe = container",
    },
    "",
    companions="WantDockerImage WantSIF WantSandboxImage ContainerImageFullPath ContainerImageSource "
    "TransferContainer ContainerTargetDir ContainerServiceNames ContainerIsCommon DockerNetworkType "
    "DockerPullPolicy DockerOverrideEntrypoint DockerSendCredentials",
    clause_names="HasDocker HasContainer HasSingularity HasDockerURL HasSIF HasSandboxImage DockerNetworks",
)
_RUNTIMES = {
    "HasDocker": "Docker or Podman",
    "HasDockerURL": "Apptainer, Podman or Docker",
    "HasSIF": "Apptainer, which a .sif image needs",
    "HasSandboxImage": "Apptainer or Podman, which an image in a folder needs",
}
_CHECKPOINTS = Feature(
    {
        "SuccessCheckpointExitCode": "checkpoint_exit_code",
        "WantFTOnCheckpoint": "checkpoint_exit_code",
        "WantCheckpointSignal": "+WantCheckpointSignal",
    },
    "no worker saves checkpoints",
    companions="TransferCheckpoint CheckpointDestination",
    clause_names="HasSelfCheckpointTransfers",
)
# Each is had by the workers that advertise the attribute in `clause_names`.
_STARTER_SERVICES = (
    _CHECKPOINTS,
    Feature(
        {
            "WantIOProxy": "want_io_proxy",
            "WantRemoteUpdates": "+WantRemoteUpdates",
            "WantDelayedUpdates": "+WantDelayedUpdates",
        },
        "no worker serves Chirp",
        clause_names="HasIOProxy",
    ),
    Feature(
        {"TransferPlugins": "transfer_plugins"},
        "no worker runs a job's own transfer plug-ins",
        clause_names="HasJobTransferPlugins",
    ),
)
_TRIGGER_KEYS = frozenset(name.lower() for one in (_IMAGE, *_STARTER_SERVICES) for name in one.triggers) | {
    UNIVERSE_NAME.lower()
}
# All that decides what a job needs, in lower case.
NEED_ATTRIBUTES = _TRIGGER_KEYS.union(
    map(str.lower, ("JobUniverse", "Cmd", "WhenToTransferOutput", *URL_COMMANDS, *_IMAGE.companions.split()))
)

_test = functools.lru_cache(256)(parse_expr)


def needs_of(ad: ClassAd) -> list[Need]:
    if ad.get("JobUniverse") == GRID:
        return []
    needs = [need for attribute in URL_COMMANDS if attribute in ad for need in _url_needs(ad, attribute)]
    if ad.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT":
        asked = Feature({"WhenToTransferOutput": "ON_EXIT_OR_EVICT"}, _CHECKPOINTS.reason)
        needs.append(Need(_test("TARGET.HasSelfCheckpointTransfers =?= true"), describe(asked, ad)))
    if ad.get("JobUniverse") not in (VANILLA, None) or ad.has_any(_TRIGGER_KEYS):
        needs[:0] = _universe_needs(ad)
        for feature in _STARTER_SERVICES:
            if trigger_of(feature, ad.get):
                needs.append(Need(_test(f"TARGET.{feature.clause_names} =?= true"), describe(feature, ad)))
    return needs


def not_in_htcondor(ad: ClassAd) -> str | None:
    """A command of this pool's own that the job cannot do without."""
    if ad.get("JobUniverse") == STANDARD or ad.get_str(UNIVERSE_NAME):
        return f"universe = {universe_of(ad.get)}"
    return "max_workers" if "MaxWorkers" in ad else "worker_classes" if "WorkerClasses" in ad else None


def _listed(name: str, attribute: str) -> str:
    return f"stringListIMember({unparse(name)}, TARGET.{attribute})"


def _universe_needs(ad: ClassAd) -> Iterator[Need]:
    if (name := universe_of(ad.get)) in _ON_EVERY_WORKER:
        return
    assert name
    if name in ("container", "docker"):
        kind = image_kind(ad.get)
        test = _test(f"{_listed(name, 'Universes')} && TARGET.{kind} =?= true")
        yield Need(test, _image(ad, f"no worker has {_RUNTIMES[kind]}"), name)
        return
    asked = Feature(
        {"JobUniverse": f"universe = {name}"},
        f"no worker has the {name} universe",
        droppable=False,
        clause_names=_CLAUSE_NAMES.get(name, "Universes"),
    )
    yield Need(_test(_listed(name, "Universes")), describe(asked, ad), name)


def _image(ad: ClassAd, reason: str) -> Unsupported:
    # With no executable, the program is the image's own.
    feature = describe(_IMAGE._replace(reason=reason, droppable=bool(ad.get_str("Cmd"))), ad)
    if not (image := ad.get_str("ContainerImageFullPath")):
        return feature
    inputs = ",".join(name for name in ad.get_str("TransferInput").split(",") if name != image)
    clauses = feature.clauses
    if (method := url_scheme(image)) and f"{method}://" not in inputs:
        clauses += _method(ad, "TransferInput", method).clauses
    return replace(feature, clauses=clauses, replacements={"TransferInput": inputs})


def _url_needs(ad: ClassAd, attribute: str) -> Iterator[Need]:
    for method in dict.fromkeys(map(url_scheme, urls_in(attribute, ad.get_str(attribute)))):
        if method and method not in job_plugins(ad.get_str("TransferPlugins")):
            # An older worker has no Universes, and fetches no URL whatever its owner advertises.
            test = f"{_listed(method, 'HasFileTransferPluginMethods')} && TARGET.Universes =!= undefined"
            feature = _method(ad, attribute, method)
            if attribute == "TransferInput" and _only_for_the_image(ad, method):
                feature = _image(ad, feature.reason)
            yield Need(_test(test), feature)


def _only_for_the_image(ad: ClassAd, method: str) -> bool:
    urls = urls_in("TransferInput", ad.get_str("TransferInput"))
    return [url for url in urls if url_scheme(url) == method] == [ad.get_str("ContainerImageFullPath")]


def _method(ad: ClassAd, attribute: str, method: str) -> Unsupported:
    asked = Feature(
        {attribute: URL_COMMANDS[attribute]},
        f"no worker has a transfer plug-in for {method}:// URLs",
        droppable=attribute == "OutputDestination",
        clause_names="HasFileTransferPluginMethods",
    )
    return describe(asked, ad, mentioning=f'"{method}"')
