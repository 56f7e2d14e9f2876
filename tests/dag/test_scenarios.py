import pytest

from tests.dag.scenarios import SCENARIOS
from tests.dag.support import endings_of


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_dag_ends_as_it_does_under_htcondors_dagman(shared_pool, name):
    assert endings_of(name, shared_pool) == SCENARIOS[name].endings
