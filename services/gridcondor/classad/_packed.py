"""An ad in a tenth of the memory, for holding tens of thousands that are much alike."""

from functools import lru_cache
from typing import Any

from ._ad import ClassAd

_SHARED_TYPES = (str, int)  # Equal values of other types can differ, as 0.0 and -0.0 do.


@lru_cache(maxsize=4096)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    return {name.lower(): name for name in names}


@lru_cache(maxsize=2**15, typed=True)
def _shared(value: Any) -> Any:
    return value


class PackedAd:
    """It cannot change. Ads with the same attributes share their names, and recent ones their values."""

    __slots__ = ("_names", "_values")

    def __init__(self, ad: ClassAd) -> None:
        flat = ad._flat()
        self._names = _spellings(tuple(flat._names.values()))
        self._values = tuple([_shared(v) if type(v) in _SHARED_TYPES else v for v in flat._values.values()])

    def unpacked(self) -> ClassAd:
        ad = ClassAd()
        ad._names = self._names.copy()
        ad._values = dict(zip(self._names, self._values, strict=True))
        return ad
