import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.classad import ClassAd, parse_expr, to_json_object
from gridcondor.engines.embedded._splicing import Splicer
from gridcondor.messages.common import ad_to_text

names = st.sampled_from(["A", "a", "Bb", "BB", "é", 'q"}'])
values = st.sampled_from(
    [1, 1.0, True, "}", '/Expr(")/', "\0é", (1, "x"), ClassAd({"A": 2}), parse_expr("a + 1")]
)
ads = st.dictionaries(names, values, max_size=4).map(ClassAd)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(ads, st.lists(ads, min_size=1, max_size=4), st.lists(names, max_size=3))
def test_a_spliced_ad_is_the_ad(common, jobs, projection):
    splicer = Splicer(lambda cluster: common, projection)
    for own in jobs:
        whole = to_json_object(ClassAd(own, parent=common), projection or None)
        pairs = json.loads(splicer.text_of(1, ad_to_text(own)), object_pairs_hook=list)
        assert repr(sorted(pairs)) == repr(sorted(json.loads(json.dumps(whole), object_pairs_hook=list)))
