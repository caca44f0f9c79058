"""The part of a posterior that returns what it was fitted to: the data, design and priors."""

from typing import Any

import numpy as np
import pandas as pd

from hiermeans.likelihoods import CountLikelihood, Likelihood
from hiermeans.posterior import serialization
from hiermeans.posterior.inputs import Inputs
from hiermeans.posterior.integration import IntegratedModel
from hiermeans.priors import TauPrior
from hiermeans.validation import is_count


class FittedModel:
    """Immutable inputs, with their integrated model. `Posterior` adds the results."""

    _inputs: Inputs
    _integrated: IntegratedModel
    _summaries: dict[tuple, pd.DataFrame]

    def __init__(self, inputs: Inputs):
        integrated = IntegratedModel(inputs.create_model(), inputs.component_priors)
        integrated.require_finite_quantiles()
        vars(self).update(_inputs=inputs, _integrated=integrated, _summaries={})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A posterior is immutable. Call hm.fit again to change it.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple:
        from hiermeans.posterior import _load

        return _load, (serialization.serialize_inputs(self._inputs),)

    @property
    def labels(self) -> pd.Index:
        """The groups' labels, in input order."""
        return self._inputs.labels.copy()

    @property
    def likelihood(self) -> str:
        """The name of the likelihood, as passed to `hiermeans.fit`."""
        return self._inputs.likelihood.name

    @property
    def measure(self) -> str | None:
        """The measure of a fit to counts, such as "odds ratio" or "rate", or else None."""
        return self._inputs.likelihood.measure

    @property
    def data_model(self) -> Likelihood:
        """The likelihood as an object, which holds the data and can simulate more."""
        return self._inputs.likelihood

    @property
    def data(self) -> pd.DataFrame:
        """Columns ``estimate`` and ``se``. For counts, the normal approximation, or else NaN."""
        likelihood = self._inputs.likelihood
        values = np.where(likelihood.has_data, [likelihood.estimate, likelihood.se], np.nan)
        return pd.DataFrame({"estimate": values[0], "se": values[1]}, self.labels)

    @property
    def counts(self) -> Any:
        """The table of counts and any exposures, or None for a fit to estimates."""
        if not isinstance(self._inputs.likelihood, CountLikelihood):
            return None
        table = pd.DataFrame(self._inputs.likelihood.data, self.labels)
        return table.astype(dict.fromkeys(filter(is_count, table), int))

    @property
    def moderators(self) -> Any:
        """The table of the columns that the moderators use, or else None."""
        return self._inputs.design.table.copy() if self._inputs.design else None

    @property
    def design(self) -> pd.DataFrame:
        """The design matrix, label by coefficient."""
        design = self._inputs.design
        return pd.DataFrame(design.matrix.copy() if design else 1.0, self.labels, self._names)

    @property
    def clusters(self) -> Any:
        """A Series of each row's cluster, named after its column, or None without clusters."""
        if not (clusters := self._inputs.clusters):
            return None
        return pd.Series(clusters.labels[clusters.codes], self.labels)

    @property
    def correlation(self) -> float:
        """The correlation of two sampling errors in one cluster."""
        return self._inputs.clusters.correlation if self._inputs.clusters else 0.0

    @property
    def tau_prior(self) -> TauPrior | None:
        """The prior for tau, unless tau is fixed."""
        return self._tau_or_prior if isinstance(self._tau_or_prior, TauPrior) else None

    @property
    def _tau_or_prior(self) -> float | TauPrior:
        return self._inputs.component_priors["tau"]

    @property
    def _names(self) -> list[str]:
        return list(self._inputs.design.names) if self._inputs.design else ["Intercept"]
