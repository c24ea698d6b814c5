"""A standard test as a model of single observations, in the notation, which is what its checks are of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from exactbayes.inference import Posterior
from exactbayes.laws import Law


class WrittenTest(NamedTuple):
    """In `text`, the test's own prior is called `prior`. `values` are the observations."""

    text: str
    values: Mapping[str, Any]

    def fit(self, prior: Law) -> Posterior:
        from exactbayes.models import Model

        return Model(self.text, prior=prior).fit(**self.values)
