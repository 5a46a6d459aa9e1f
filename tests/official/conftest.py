from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fixtures():
    """Made-up inputs, and what the official baselines compute from them."""
    return Path(__file__).parent / "fixtures"
