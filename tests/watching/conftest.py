from tests.accounts.conftest import make_pool, new_site
from tests.cli.conftest import case

__all__ = ["case", "make_pool", "new_site"]
