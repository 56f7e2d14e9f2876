"""How a real startd is named as a service."""

import re

from gridcondor.classad import ClassAd

STARTD_TYPE = "MachineStartd"


def startd_id(slot_name: str) -> str:
    """A slot is named `slot1@STARTD`. What a handle cannot hold is written as `~` and hex digits."""
    name = (slot_name.partition("@")[2] or slot_name).lower()
    return re.sub(r"[^a-z0-9._-]", lambda odd: "~" + odd[0].encode(errors="replace").hex(), name)


def startd_path(slot: ClassAd) -> str:
    return f"{STARTD_TYPE}/{startd_id(slot.get_str('Name'))}"
