import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.service import served_cards
from mynah_cluster.wire.messages import Catalog
from tests.support.fake_engine import card

CARDS = (card("x/ready"),)


@pytest.mark.parametrize(
    ("has_default", "model"), [(True, None), (True, "tts-1"), (False, "Ready")]
)
def test_a_model_that_is_starting_holds_up_no_other(has_default, model):
    assert served_cards(Catalog(CARDS, ("x/late",), has_default), model) == CARDS


@pytest.mark.parametrize(
    ("has_default", "model"), [(True, "late"), (True, "x"), (False, None), (False, "tts-1")]
)
def test_no_other_model_stands_in_for_one_that_is_starting(has_default, model):
    with pytest.raises(RequestError, match="still starting"):
        served_cards(Catalog(CARDS, ("x/late",), has_default), model)
