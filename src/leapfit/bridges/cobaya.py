"""`sampler: {leapfit: }` in Cobaya."""

from __future__ import annotations

import functools
import logging
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..core.errors import InputError
from ._shared import GUESSES, guess_seed, needs, run, run_options, verdict

with needs("cobaya"):
    from cobaya import mpi
    from cobaya.collection import SampleCollection
    from cobaya.conventions import get_chi2_name
    from cobaya.sampler import Sampler

from ._cobaya_model import Theories, WholeModel

if TYPE_CHECKING:
    from ..results.result import Result

_STORE, _VERDICT = "leapfit.db", "verdict"


def _options() -> dict[str, Any]:
    options = run_options() | {"multimodal": None}
    del options["approximate"]  # a chain file holds each likelihood's true value
    return options


class Leapfit(Sampler):
    """Takes the options of `leapfit.sample` that do not pose the problem, and `fast_slow`."""

    sampler_type = "mcmc"  # tells GetDist that the rows are correlated
    supports_periodic_params = True
    fast_slow = False
    # The store itself refuses a change that matters.
    _at_resume_prefer_new: ClassVar[list[str]] = ["version", *_options()]

    @classmethod
    def get_class_options(cls, input_options: Any = None) -> dict[str, Any]:
        return _options() | {"sampler_type": cls.sampler_type, "fast_slow": cls.fast_slow}

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> list:
        ours = f"{output.prefix_regexp_str}({re.escape(_STORE)}(-journal)?|{_VERDICT})$"
        return [(output.collection_regexp(name=None), None), (re.compile(ours), None)]

    def initialize(self) -> None:
        if mpi.more_than_one_process():
            raise InputError(
                "leapfit runs all its chains from one process. Start Cobaya without mpirun, and "
                "set the sampler's option workers."
            )

    def run(self) -> None:
        model, prior = self.model, self.model.prior
        parameters = model.parameterization.sampled_params_info()
        options = {name: getattr(self, name) for name in _options()}
        if options["multimodal"] is None and all(
            each.get("ref") is None for each in parameters.values()
        ):
            options["multimodal"] = True
        if options["prior_is"] is None and not prior.external:
            options["prior_is"] = "normalised"
        if options["store"] is None and self.output:
            options["store"] = self.output.add_suffix(_STORE, separator=".")
        rng = np.random.default_rng(guess_seed(options["seed"]))
        draw = functools.partial(prior.reference, 100_000, warn_if_no_ref=False, random_state=rng)
        guesses = np.unique([draw() for _ in range(GUESSES)], axis=0)
        log_prob: Any = WholeModel(model)
        slow_part = log_prob
        if self.fast_slow:
            slow_part = theories = Theories(model, guesses[0])
            log_prob = theories.likelihoods()
            options |= {"simulator": theories, "slow": theories.slow}
        is_sent = options["workers"] != 1 or options["pool"] is not None or options["timeout"]
        if is_sent and not options["noisy"]:
            slow_part.prepare_for_workers(guesses[0])
        self.result = run(
            log_prob, guesses, log_prior=model.logprior, bounds=prior.bounds(),
            names=list(parameters),
            periodic=[name for name, each in parameters.items() if each.get("periodic")], **options,
        )  # fmt: skip
        if self.fast_slow:
            theories.check(self.result.draws[0, -1], self.result.log_prob[0, -1])
        self.log.log(
            logging.INFO if self.result.converged else logging.WARNING, verdict(self.result)
        )
        if self.output:
            Path(self.output.add_suffix(_VERDICT, separator=".")).write_text(
                f"{verdict(self.result)}\n\n{self.result.summary()}\n", encoding="utf-8"
            )
        self._chains = [self._chain(self.result, i) for i in range(len(self.result.draws))]

    def samples(
        self, combined: bool = True, skip_samples: float = 0, to_getdist: bool = False
    ) -> Any:
        """All chains as one `SampleCollection`, or as GetDist's `MCSamples`."""
        first, *rest = (chain.skip_samples(skip_samples) for chain in self._chains)
        if to_getdist:
            return first.to_getdist(combine_with=rest)
        for chain in rest:
            first._append(chain)
        return first

    def products(self, **kwargs: Any) -> dict[str, Any]:
        """The evidence has the keys that Cobaya's PolyChord gives it."""
        return {
            "sample": self.samples(**kwargs),
            "converged": self.result.converged,
            "logZ": self.result.log_evidence,
            "logZstd": self.result.log_evidence_error,
            "leapfit": self.result,
        }

    def _chain(self, result: Result, index: int) -> SampleCollection:
        """As `mcmc` writes one: a point that the chain stays at is one row, with a weight."""
        assert result.blobs is not None
        model, draws = self.model, result.draws[index]
        chain = SampleCollection(model, self.output, name=str(index + 1), sample_type="mcmc")
        moves = np.flatnonzero(np.diff(draws, axis=0, prepend=math.nan).any(axis=1))
        for row, weight in zip(moves, np.diff(moves, append=len(draws)), strict=True):
            columns = result.blobs[index, row]
            chain.add(
                draws[row],
                weight=weight,
                logpriors=model.logpriors(draws[row]),
                loglikes=[-columns[get_chi2_name(name)] / 2 for name in model.likelihood],
                derived=[columns[name] for name in model.parameterization.derived_params()],
            )
        chain.out_update()
        return chain
