"""The runnable blocks that tests/docs leaves to others, which take them from their pages too."""

from tests.docs.pages import manual

# The page, how its blocks begin, and the file that runs them.
ELSEWHERE = (
    ("README", "python3 -m venv", ".ci/run"),
    ("job-managers", "import os", "tests/grid/test_managers.py"),
    # All but step 1's useradd, venv and pip, and step 5, for which it starts the unit's commands itself.
    ("deployment", "", "tests/htcondor/test_deployment.py"),
)


def is_run_elsewhere(block):
    return any(
        block in manual()[page].blocks and block.text.startswith(start) for page, start, _ in ELSEWHERE
    )
