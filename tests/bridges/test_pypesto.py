import functools

import numpy as np
import pypesto
import pypesto.petab
import pypesto.sample
import pypesto.store
import pytest
from bridges.known import QUICK, assert_moments, in_chains, moments, posed
from scipy import stats

import leapfit
from leapfit.bridges._petab import split
from leapfit.bridges.pypesto import LeapfitSampler

TIMES, DATA = np.array([0.5, 1, 2, 3]), np.array([1.5, 1.3, 0.7, 0.5])
DECAY = """<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
<model id="decay">
<listOfCompartments><compartment id="cell" size="1" constant="true"/></listOfCompartments>
<listOfSpecies><species id="A" compartment="cell" initialConcentration="1" constant="false"
  hasOnlySubstanceUnits="false" boundaryCondition="false"/></listOfSpecies>
<listOfParameters><parameter id="rate" value="1" constant="true"/></listOfParameters>
<listOfReactions><reaction id="loss" reversible="false">
<listOfReactants><speciesReference species="A" stoichiometry="1" constant="true"/></listOfReactants>
<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><times/><ci>rate</ci><ci>A</ci></apply></math></kineticLaw>
</reaction></listOfReactions></model></sbml>
"""
FILES = {
    "model.xml": DECAY,
    "conditions.tsv": "conditionId\nonly\n",
    "observables.tsv": "observableId,observableFormula,noiseFormula\nsignal,gain * A,noise\n",
    "measurements.tsv": "observableId,simulationConditionId,time,measurement\n"
    + "".join(f"signal,only,{time},{datum}\n" for time, datum in zip(TIMES, DATA, strict=True)),
    "parameters.tsv": "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate,"
    "objectivePriorType,objectivePriorParameters\n"
    "noise,lin,0.01,1,0.1,0,,\n"
    "rate,log10,0.01,10,1,1,parameterScaleNormal,-0.2;0.1\n"
    "gain,lin,0,5,1,1,,\n",
    "problem.yaml": """format_version: 1
parameter_file: parameters.tsv
problems:
- sbml_files: [model.xml]
  condition_files: [conditions.tsv]
  observable_files: [observables.tsv]
  measurement_files: [measurements.tsv]
""",
}


def petab_problem(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text.replace(",", "\t"))
    return pypesto.petab.PetabImporter.from_yaml(
        str(folder / "problem.yaml"), simulator_type="roadrunner"
    ).create_problem()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pandas, in petab and pyPESTO
def test_a_petab_problem_matches_quadrature(tmp_path):
    sampler = LeapfitSampler(QUICK, timeout=600)  # which takes a worker
    file = str(tmp_path / "result.h5")
    result = pypesto.sample.sample(petab_problem(tmp_path, FILES), None, sampler, filename=file)

    exponents, gains = np.linspace(-1, 0.3, 400), np.linspace(1, 3.5, 400)
    curves = gains[:, None] * np.exp(-(10 ** exponents[:, None, None]) * TIMES)
    prior = stats.norm(-0.2, 0.1)
    density = stats.norm.pdf(DATA, curves, 0.1).prod(-1) * prior.pdf(exponents)[:, None]
    mean, sd = np.transpose([moments(exponents, density.sum(1)), moments(gains, density.sum(0))])
    trace = result.sample_result
    assert list(sampler.result.names) == ["rate", "gain"]
    assert_moments(in_chains(trace.trace_x[0]), mean, sd)
    np.testing.assert_allclose(trace.trace_neglogprior[0], -prior.logpdf(trace.trace_x[0, :, 0]))
    assert pypesto.sample.effective_sample_size(result) == pytest.approx(sampler.result.ess)
    saved = pypesto.store.read_result(file, problem=False, sample=True).sample_result
    assert saved.message.startswith("leapfit has converged")
    exponent, gain = np.moveaxis(sampler.result.draws[..., None], 2, 0)
    expected = gain * np.exp(-(10**exponent) * sampler.times["signal"])
    np.testing.assert_allclose(sampler.result.outputs["signal"], expected, rtol=1e-3)
    assert len(sampler.result.plot_predictions(x=sampler.times).axes) == 2  # with residuals


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("observable", "slow"),
    [
        ("gain * A,noise,lin,normal", [1, 2]),
        ("gain * A,noise,log10,laplace", [1, 2]),
        ("gain * A + noise,noise,log,normal", [0, 1, 2]),
    ],
)
def test_observables_and_their_likelihood_make_the_objective(tmp_path, observable, slow):
    heading = "observableId,observableFormula,noiseFormula,observableTransformation"
    files = FILES | {
        "observables.tsv": f"{heading},noiseDistribution\nsignal,{observable}\n",
        "conditions.tsv": "conditionId,A\nonly,1\nother,2\n",
        "measurements.tsv": FILES["measurements.tsv"] + "signal,other,0,4\nsignal,other,1,2.5\n",
        "parameters.tsv": FILES["parameters.tsv"].replace("lin,0.01,1,0.1,0", "log10,0.01,1,0.1,1"),
    }
    problem = petab_problem(tmp_path, files)
    (simulator, likelihood), x = split(problem), np.array([-0.7, -0.3, 1.9])
    assert simulator.slow == slow
    outputs = simulator(x[slow])
    assert {key: len(each) for key, each in outputs.items()} == {
        "signal only": 4,
        "signal other": 2,
    }
    assert -likelihood(x, outputs) + problem.x_priors(x) == pytest.approx(problem.objective(x))


def bowl(calls, high=9):
    def objective(x):
        calls.append(x)
        return 0.5 * ((x[0] - x[1]) ** 2 + 4 * x[2] ** 2)

    return pypesto.Problem(
        pypesto.Objective(objective), [-9] * 3, [high] * 3, x_fixed_indices=1, x_fixed_vals=2.0,
        copy_objective=False,
    )  # fmt: skip


def test_too_few_samples_warn_and_the_store_goes_on(tmp_path):
    calls, x0 = [], np.array([1.0, 2.0, 1.0])
    problem, sampler = bowl(calls), LeapfitSampler(**QUICK, store=tmp_path / "run.db")
    with pytest.warns(leapfit.LeapfitWarning, match="NOT converged"):
        short = pypesto.sample.sample(problem, 300, sampler, x0).sample_result
    assert "NOT converged" in short.message
    assert len(calls) <= 300
    trace = pypesto.sample.sample(problem, None, sampler, x0).sample_result
    assert 1 <= len(calls) - sampler.result.n_evals <= 37  # a spread of calls checks the store
    assert_moments(in_chains(trace.trace_x[0]), [2, 0], [1, 0.5])
    np.testing.assert_allclose(
        trace.trace_neglogpost[0], [*map(problem.objective, trace.trace_x[0])]
    )


def test_bad_input_costs_no_call():
    calls = []
    with pytest.raises(leapfit.InputError, match="bounds comes from the framework"):
        LeapfitSampler(bounds=[(0, 1)])
    with pytest.raises(leapfit.InputError, match=r"no option 'n_chains'\. Choose from: .*chains"):
        LeapfitSampler({"n_chains": 4})
    with pytest.raises(leapfit.InputError, match="Give x0, or optimise first"):
        pypesto.sample.sample(bowl(calls, np.inf), None, LeapfitSampler())
    with pytest.raises(leapfit.InputError, match="each of the 2 free parameters"):
        pypesto.sample.sample(bowl(calls), None, LeapfitSampler(), np.zeros(4))
    with pytest.raises(leapfit.InputError, match="Give n_samples=None"):
        pypesto.sample.sample(bowl(calls), 100, LeapfitSampler(max_evals=200))
    assert not calls


def test_a_solver_that_fails_is_a_failed_call_and_a_prior_of_zero_is_not(monkeypatch):
    solver = pypesto.Objective(lambda x: np.inf if x[1] > 1 else x[1] ** 2)
    prior = pypesto.objective.NegLogPriors([pypesto.Objective(lambda x: np.inf if x[1] < 0 else 0)])
    objective = pypesto.objective.AggregatedObjective([solver, prior])
    problem = pypesto.Problem(
        objective, [-9, -9], [9, 9], x_fixed_indices=0, x_fixed_vals=2.0, x_priors_defs=prior
    )
    start = functools.partial(pypesto.sample.sample, problem, None, LeapfitSampler())
    log_prob = posed(monkeypatch, start)["log_prob"]
    assert [log_prob(np.array([x])) for x in (0.5, -1)] == [-0.25, -np.inf]
    with pytest.raises(leapfit.ModelError, match="solver that failed"):
        log_prob(np.array([2.0]))
