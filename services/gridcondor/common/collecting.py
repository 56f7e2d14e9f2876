import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """For making a great many objects that stay. The collector would go through them again and again."""
    if collecting := gc.isenabled():  # If not, another thread may be about to turn it on again.
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
