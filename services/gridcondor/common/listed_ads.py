from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad
from gridcontainer.soap import AnyElement, QName, encode


class ListedAd(AnyElement):
    """One of thousands, which is given its types only as it is written. The ad must not change meanwhile."""

    __slots__ = ("_ad",)

    def __init__(self, name: QName, ad: ClassAd) -> None:
        super().__init__(name)
        self._ad = ad

    @property
    def xml(self) -> str:
        self._xml = self._xml or encode(Ad.typed(self._ad), self.name)
        return self._xml
