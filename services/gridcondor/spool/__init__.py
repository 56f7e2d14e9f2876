"""Files that the Scheduler keeps for clients on other machines, each content once. Private."""

from gridcondor.spool._content import ContentStore, Spool
from gridcondor.spool._manifest import SUBMIT_FOLDER, Manifest
from gridcondor.spool._unpacking import accept, unpack

__all__ = ["SUBMIT_FOLDER", "ContentStore", "Manifest", "Spool", "accept", "unpack"]
