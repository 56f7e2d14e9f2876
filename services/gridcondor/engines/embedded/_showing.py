"""Which of a query's rows its caller is shown, and as what text. No I/O."""

from gridcondor.classad import ClassAd, to_json_object
from gridcondor.common.ownership import as_seen_by, is_own, may_steer
from gridcondor.common.pages import parse_constraint
from gridcondor.engines.embedded._sieve import Sieve
from gridcondor.engines.embedded._splicing import Splicer
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import compact_json
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.security import Caller


class Showing:
    def __init__(self, query: QueryJobs | QueryHistory, caller: Caller, tables: AdTables) -> None:
        self._caller, self._tables, self._projection = caller, tables, query.projections or None
        self._only_own = isinstance(query, QueryJobs) and query.own
        self._constraint = parse_constraint(query.constraint)
        self.sieve = Sieve(self._constraint, tables.common_of)
        self._splicer = Splicer(tables.common_of, query.projections)
        self._cluster, self._is_hidden, self._is_whole = 0, False, False

    def of_row(self, cluster: int, own_text: str) -> str | None:
        """For a job whose row is all that there is to it. Its ad is made only if it must be judged."""
        if cluster != self._cluster:  # Only a cluster's ad says whose its jobs are.
            common, self._cluster = self._tables.common_of(cluster), cluster
            self._is_hidden = self._only_own and not is_own(self._caller, common)
            self._is_whole = may_steer(self._caller, common)
            return None if self._is_hidden else self.of_ad(self._tables.ad_from(cluster, own_text))
        if self._is_hidden or (self._constraint and self.sieve.rules_out(cluster, own_text)):
            return None
        if not self._is_whole:
            return self.of_ad(self._tables.ad_from(cluster, own_text))
        if self._constraint and not self._constraint.is_true(self._tables.ad_from(cluster, own_text)):
            return None
        return self._splicer.text_of(cluster, own_text)

    def of_ad(self, ad: ClassAd) -> str | None:
        if self._only_own and not is_own(self._caller, ad):
            return None
        ad = as_seen_by(self._caller, ad)
        if self._constraint and not self._constraint.is_true(ad):
            return None
        return compact_json(to_json_object(ad, self._projection))
