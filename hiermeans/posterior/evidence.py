"""Marginal likelihoods, of the fitted model and of those in which one parameter is zero."""

from hiermeans.numerics.errors import ImproperPosteriorError
from hiermeans.numerics.integrator import compute_log_prior_mass
from hiermeans.posterior.inputs import Inputs
from hiermeans.posterior.integration import IntegratedModel

# A normal prior this much narrower than the posterior is a point mass, to the square of this.
POINT_MASS_RATIO = 1e-6
UNDEFINED = "The marginal likelihood and Bayes factors are undefined under an improper prior."


def compute_log_evidence(inputs: Inputs, integrated: IntegratedModel) -> float:
    """Return log p(y), or raise ValueError if a prior is improper."""
    if not inputs.likelihood.is_probability:
        raise ValueError(
            f"The likelihood of a {inputs.likelihood.measure} is a profile likelihood and no "
            "probability of the data, so it has no marginal likelihood or Bayes factor. Use "
            'measure="odds ratio", or hm.compare.'
        )
    names = inputs.design.names if inputs.design else ["mu"]
    if flat := [name for k, name in enumerate(names) if k not in inputs.beta_priors]:
        option = f'beta_prior={{"{flat[0]}": prior}}' if inputs.design else "mu_prior=prior"
        raise ValueError(
            f"{UNDEFINED} Give {', '.join(flat)} a normal one such as scipy.stats.norm(0, 5), "
            f"by {option}."
        )
    log_evidence = integrated.log_evidence
    for name, prior in inputs.component_priors.items():
        try:
            log_evidence -= compute_log_prior_mass(prior, integrated.likelihoods[name].scale)
        except ImproperPosteriorError:
            raise ValueError(
                f"{UNDEFINED} Give {name} a proper one, such as a SciPy distribution."
            ) from None
    return float(log_evidence)


def compute_null_evidences(inputs: Inputs, widths: list[float]) -> list[float]:
    """Return log p(y) with each coefficient fixed at zero in turn, then each variance component.

    ``widths`` are those of the coefficients' posteriors.
    """
    nulls = [
        inputs._replace(beta_priors=inputs.beta_priors | {k: (0.0, POINT_MASS_RATIO * width)})
        for k, width in enumerate(widths)
    ]
    priors = inputs.component_priors
    nulls += [inputs._replace(component_priors=priors | {name: 0.0}) for name in priors]
    return [
        compute_log_evidence(null, IntegratedModel(null.create_model(), null.component_priors))
        for null in nulls
    ]
