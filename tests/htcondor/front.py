"""A container in front of a real pool."""

import json
import textwrap

from tests.htcondor.site import public_folder
from tests.pool import Pool


class Front(Pool):
    """Not yet up. `keys` go in the `[htcondor]` table, and `toml` after it."""

    def __init__(self, site, toml="", **keys):
        root = public_folder(site.folder)
        root.chmod(0o755)
        super().__init__(root)
        # HTCondor reads and writes a job's files under its owner's account.
        self.folder.chmod(0o777)
        self.site = site
        self._keys = {"config": str(site.config), "token": str(site.token), **keys}
        self.configure(toml)

    def configure(self, toml):
        table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in self._keys.items())
        toml = textwrap.dedent(toml)
        if "[container]" not in toml:
            toml += "\n[container]"
        toml = toml.replace("[container]", '[container]\nengine = "htcondor"')
        super().configure(f"[htcondor]\n{table}\n{toml}\n")
