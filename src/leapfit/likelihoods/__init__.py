"""Ready comparisons of a simulator's outputs with data. Each is a `log_prob(x, outputs)`."""

from ._continuous import LogNormal, Normal, StudentT
from ._counts import NegativeBinomial, Poisson
from ._learned import Learned

__all__ = ["Learned", "LogNormal", "NegativeBinomial", "Normal", "Poisson", "StudentT"]
