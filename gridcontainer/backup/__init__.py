"""Copying a home into one file, and back. Private."""

from gridcontainer.backup._archive import BadBackup, Manifest
from gridcontainer.backup._restoring import restore, verify
from gridcontainer.backup._taking import back_up

__all__ = ["BadBackup", "Manifest", "back_up", "restore", "verify"]
