import doctest

import kpack
import pytest
from conftest import ROOT

PUBLIC = [kpack, kpack.torch, *(getattr(kpack, name) for name in kpack.__all__)]
PUBLIC += [getattr(it, name) for it in PUBLIC[1:] for name in getattr(it, "__all__", [])]


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_each_public_name_has_a_docstring_whose_examples_run(item):
    assert item.__doc__
    run(item.__doc__, item.__name__)


def test_the_manual_s_examples_run():
    assert run((ROOT / "docs/python.md").read_text().replace("```", ""), "python.md") > 10


def run(text, name):
    examples = doctest.DocTestParser().get_doctest(text, {"kpack": kpack}, name, None, None)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert result.failed == 0
    return result.attempted
