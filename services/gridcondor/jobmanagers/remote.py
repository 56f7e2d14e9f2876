"""What the job managers that call another container share. Private."""

from gridcondor.jobmanagers._onward import OnwardCredentials
from gridcondor.jobmanagers._remote import CREDENTIAL_FILES, Remote, Remotes, container_url, site_credentials

__all__ = ["CREDENTIAL_FILES", "OnwardCredentials", "Remote", "Remotes", "container_url", "site_credentials"]
