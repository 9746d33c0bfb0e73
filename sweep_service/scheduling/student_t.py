"""Student's t distribution."""


def t_quantile(degrees: float, probability: float) -> float:
    from scipy.special import stdtrit  # Not at the top, since quick commands import this module.

    return float(stdtrit(degrees, probability))
