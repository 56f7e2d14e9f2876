"""A service that is not a job, and serves one client at a time. `provider.py` offers it to the pool."""

from spyne import Unicode, rpc

from gridcontainer.authoring import Fault, GridService, ServiceData, State


class Taken(Fault):
    pass


class Speller(GridService, namespace="urn:example:speller", shared=True):
    holder = ServiceData(Unicode, default="")
    claim_id = State(Unicode)

    @rpc(Unicode, _throws=Taken)
    def claim(self, claim_id):
        """A match is only advice, so the provider decides here."""
        if self.claim_id not in (None, claim_id):
            raise Taken(f"{self.holder} has it")
        self.claim_id, self.holder = claim_id, self.caller

    @rpc(Unicode, Unicode, _returns=Unicode, _throws=Taken)
    def spell(self, claim_id, word):
        if claim_id != self.claim_id:
            raise Taken("claim it first")
        return "-".join(word.upper())

    @rpc(Unicode)
    def release(self, claim_id):
        if claim_id == self.claim_id:
            self.claim_id, self.holder = None, ""
