"""Files in memory, over plain HTTP."""

import hashlib
from pathlib import Path

from gridcontainer.hosting import Download, FileHost
from gridcontainer.soap import NotFound

from .messages import SAMPLE


class Shelf(FileHost):
    interface = SAMPLE["Shelf"]
    contracts = Path(__file__).parent

    def __init__(self, container, path):
        super().__init__(container, path)
        self._files = {}

    async def upload(self, name, chunks, caller):
        self._files[name] = b"".join([chunk async for chunk in chunks])

    async def download(self, name, caller):
        if name not in self._files:
            raise NotFound(f"no file {name}")
        data = self._files[name]

        async def read(start, stop):
            middle = (start + stop) // 2
            yield data[start:middle]
            if name == "damaged":
                raise OSError("the disk has failed")
            yield data[middle:stop]

        return Download(len(data), hashlib.sha256(data).hexdigest(), read)
