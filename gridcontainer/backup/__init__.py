"""Copying a home into one file, and back. Private."""

from gridcontainer.backup._archive import BadBackup, Manifest, snapshot_of
from gridcontainer.backup._restoring import restore, verify
from gridcontainer.backup._taking import back_up

__all__ = ["BadBackup", "Manifest", "back_up", "restore", "snapshot_of", "verify"]
