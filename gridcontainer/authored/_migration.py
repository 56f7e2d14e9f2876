"""Brings every stored instance up to date with its class before the service starts, or else none."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridcontainer.authored._call import Call, row_of
from gridcontainer.authored._model import Misfit, Model
from gridcontainer.authored._table import Shape
from gridcontainer.home import HomeError
from gridcontainer.soap import LimitExceeded

if TYPE_CHECKING:
    from gridcontainer.authored._factory import AuthoredFactory

log = logging.getLogger(__name__)


async def migrate(factory: "AuthoredFactory") -> list[str]:
    """Returns the ids of those that changed."""
    model, table = factory.model, factory.table
    shape = Shape(model.options.state_version, model.namespace.uri, model.fingerprint)
    if (old := table.shape()) == shape:
        return []
    changed: dict[str, str] = {}
    for page in table.pages():
        assert old, "written before the first instance"
        if old.version > shape.version:
            raise HomeError(
                f"{model.place}: the stored instances of {model.name} have state_version {old.version},"
                f" and this class has the older {shape.version}; deploy the newer code"
            )
        running = await factory.workers.start(partial(_migrate_page, factory, old, page))
        try:
            changed |= await factory.workers.finish(running, f"{model.name}.on_migrate")
        except LimitExceeded as error:
            raise HomeError(f"{model.place}: {error}") from None
    for instance_id, row in changed.items():
        table.save(instance_id, row)
    table.set_shape(shape)
    await factory.container.store.committed()
    return list(changed)


def _migrate_page(factory: "AuthoredFactory", old: Shape, page: list[tuple[str, str]]) -> dict[str, str]:
    model, changed = factory.model, {}
    for instance_id, row in page:
        path = f"{model.name}/{instance_id}"
        try:
            handle, folder = factory.container.handle(path), factory.folder / instance_id
            new = _migrated(model, old, row, handle, factory.limits.max_state_bytes, folder)
        except Misfit as misfit:
            remedy = (
                "on_migrate must"
                if old.version < model.options.state_version
                else "raise state_version, and have on_migrate"
            )
            raise HomeError(f"{model.place}: in the stored {path}, {misfit}; {remedy} set it") from None
        except BaseException as error:
            log.error("%s.on_migrate failed", model.name, exc_info=error)
            raise HomeError(f"{model.place}: the stored {path} cannot be migrated: {error!r}") from None
        if new != row:
            changed[instance_id] = new
    return changed


def _migrated(model: Model, old: Shape, row: str, handle: str, most_bytes: int, folder: Path) -> str:
    # Declarations come first in an element, so this cannot touch a value's text.
    stored = {
        name: [xml.replace(f'="{old.namespace}"', f'="{model.namespace.uri}"', 1) for xml in elements]
        for name, elements in json.loads(row).items()
    }
    state = {name: default or [] for name, default in model.defaults.items()}
    for name, field in model.fields.items():
        if name in stored and (stored[name] or not field.min_occurs):
            state[name] = stored[name]
    if old.version < model.options.state_version:

        def read_old(name: str, old_model: Any) -> Any:
            return model.read_field(old_model, stored.get(name, ()))

        service, call = model.cls(), Call(model, state, handle, None, most_bytes, folder)
        effects = call.run(service, lambda: service.on_migrate(old.version, read_old))
        if effects.publications:
            raise RuntimeError("on_migrate cannot publish")
        state = {name: list(elements) for name, elements in effects.state.items()}
    else:  # A field that the class has lost is kept, for a later on_migrate to read.
        state = stored | state
    for name, field in model.fields.items():
        model.check_count(field, len(state[name]))
        for xml in state[name]:
            model.check(field, xml)
    return row_of(state, most_bytes)
