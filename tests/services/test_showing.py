"""The quick ways to a job's text must show what its whole ad would."""

import itertools
import json
from types import SimpleNamespace

import pytest

from gridcondor.classad import ClassAd, from_json_object, parse_expr
from gridcondor.engines.embedded._showing import Showing
from gridcondor.messages.common import ad_to_text
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.security import Caller, Level

COMMON = {
    1: ClassAd({"User": "ann@x", "Env": "secret", "Hint": parse_expr("Env")}),
    2: ClassAd({"User": "bob@x", "Env": "secret", "Hint": parse_expr("Env")}),
}
OWN = [ClassAd(), ClassAd({"ENV": "other"}), ClassAd({"Environment": "secret"})]
TABLES = SimpleNamespace(
    common_of=COMMON.get,
    ad_from=lambda cluster, text: from_json_object(json.loads(text), parent=COMMON[cluster]),
)
CONSTRAINTS = ["true", 'Env == "secret"', 'Hint =!= "secret"', 'eval("Env") == "secret"', "Env =?= undefined"]


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_rows_show_a_user_their_own_secrets_and_no_others(constraint):
    ann = Caller("ann@x", frozenset({Level.READ, Level.WRITE}), "https://pool")
    for projection, own in itertools.product([(), ("env", "Environment", "User")], [False, True]):
        showing = Showing(QueryJobs((), constraint, projection, own=own), ann, TABLES)
        for cluster, job in itertools.product([1, 2, 1, 2], OWN):  # A history interleaves clusters.
            seen = {
                name: value
                for name, value in ClassAd(job, parent=COMMON[cluster]).items()
                if cluster == 1 or not name.lower().startswith("env")
            }
            text = showing.of_row(cluster, ad_to_text(job))
            if (own and cluster == 2) or not parse_expr(constraint).is_true(ClassAd(seen)):
                assert text is None
            else:
                wanted = {name: value for name, value in seen.items() if not projection or name != "Hint"}
                assert from_json_object(json.loads(text)) == ClassAd(wanted)
