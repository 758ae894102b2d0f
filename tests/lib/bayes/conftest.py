import pytest

from lexloom.bayes.space import BayesSpace
from tests.lib.bayes.helpers import train_bayes_space


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """The space after a round trip through its files."""
    directory = tmp_path_factory.mktemp("bayes")
    train_bayes_space().save(directory)
    return BayesSpace.open(directory)
