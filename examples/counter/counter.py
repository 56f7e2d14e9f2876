from gridcontainer.authoring import Fault, GridService, ServiceData, Topic
from spyne import Integer, rpc


class BelowZero(Fault):
    shortfall = Integer


class Counter(GridService, namespace="urn:example:counter", lifetime=3600):
    """A number that never falls below zero."""

    value = ServiceData(Integer, default=0)
    emptied = Topic(Integer)

    @rpc(Integer(ge=0))
    def on_create(self, start=0):
        self.value = start

    @rpc(Integer, _returns=Integer, _throws=BelowZero)
    def add(self, amount):
        """Adds an amount, which may be negative, and answers the new value."""
        self.value += amount
        if self.value < 0:
            raise BelowZero("the counter cannot go below zero", shortfall=-self.value)
        if self.value == 0:
            self.emptied.publish(-amount)
        return self.value
