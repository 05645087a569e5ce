"""leapfit as the sampler of another framework. Each module needs the extra of its own name."""


def get_cobaya_class() -> type:
    """The sampler that Cobaya runs for `sampler: {leapfit: }`."""
    from .cobaya import Leapfit

    return Leapfit
