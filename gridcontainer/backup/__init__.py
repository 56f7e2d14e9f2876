"""Copying a home into one file, and back. Private."""

from gridcontainer.backup._archive import BadBackup, Manifest, as_it_lies, refuse_if_incomplete
from gridcontainer.backup._restoring import restore, verify
from gridcontainer.backup._taking import back_up

__all__ = ["BadBackup", "Manifest", "as_it_lies", "back_up", "refuse_if_incomplete", "restore", "verify"]
