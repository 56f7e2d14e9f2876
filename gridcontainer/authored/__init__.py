"""Hosts a class written with `gridcontainer.authoring` as a factory and its instances. Private.

_blueprint    reads and checks the class
_contract     writes its schemas and interfaces
_marshalling  turns its values into XML and back, through spyne
_model        joins those three, and checks each value against the schemas
_call         runs one operation or hook, on a thread, against a copy of the state
_instance     takes calls in turn and commits what they did
_factory      makes instances, and lets idle ones leave memory
_migration    brings stored state up to date with the class
"""

import gridcontainer.authoring  # noqa: F401 (it makes spyne importable)
from gridcontainer.authored._factory import factory_of

__all__ = ["factory_of"]
