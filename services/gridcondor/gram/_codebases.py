"""One user's cache of codebases. It blocks, and goes through `as_user`.

Each content is there once, under its SHA-256. Beside them, an entry for each URL has the content that it last
gave and what the server said of that. The server is asked every time, so it still decides who may have it.
"""

import contextlib
import hashlib
import json
import os
import re
import time

from gridcondor.gram import _files
from gridcondor.transfer import Draft, checksum, open_regular


def _entry(cache: str, url: str) -> str:
    return f"{cache}/{hashlib.sha256(url.encode(errors='replace')).hexdigest()}.json"


def recall(cache: str, url: str, memo: str) -> str | None:
    """The content that the URL last gave, if that is here and sound. Then it writes the plug-in's memo."""
    _files.make_private(cache)
    with contextlib.suppress(OSError, ValueError, TypeError):
        with open_regular(entry := _entry(cache, url)) as file:
            sha256, said = json.load(file)
        if re.fullmatch("[0-9a-f]{64}", sha256) and checksum(content := f"{cache}/{sha256}") == sha256:
            for path in (entry, content):
                os.utime(path)
            _files.write_private(memo, str(said).encode())
            return content
    return None


def remember(cache: str, url: str, memo: str, fetched: str, known: str | None, keep_seconds: float) -> str:
    """After the download, the path of the content."""
    if known and not os.path.exists(memo):
        return known
    content = f"{cache}/{(sha256 := checksum(fetched))}"
    if not os.path.exists(content) or checksum(content) != sha256:
        os.chmod(fetched, 0o444)  # Jobs get links to it.
        os.replace(fetched, content)
    os.utime(content)
    with contextlib.suppress(FileNotFoundError), open(memo) as file:  # Only the built-in plug-in writes one.
        entry = Draft(_entry(cache, url), executable=False)
        entry.append(json.dumps([sha256, file.read()]).encode())
        entry.finish(durable=False)
    for one in os.scandir(cache):
        with contextlib.suppress(OSError):
            if one.stat().st_mtime < time.time() - keep_seconds and one.path != content:
                os.unlink(one.path)
    return content
