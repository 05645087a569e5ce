import contextlib
import sqlite3
import zlib

import numpy as np
import pytest
from runs.cases import X0, Counted, assert_same, gaussian, interrupted, points, press_ctrl_c, run

import leapfit
from leapfit.run.run import Run
from leapfit.store import codec


def interrupt(store, at, function=gaussian, **settings):
    with pytest.warns(leapfit.LeapfitWarning, match="interrupted"):
        return interrupted(Counted(function, at, press_ctrl_c), store=store, **settings)


def assert_extends(result, earlier, counted):
    """It has the earlier calls, and then all that were made after the check of the store."""
    checks = len(counted.points) - (result.n_evals - earlier.n_evals)
    assert 0 <= checks <= 37
    assert set(counted.points[:checks]) <= set(points(earlier))
    assert points(result) == points(earlier) + counted.points[checks:]


def edit_checkpoint(store, edit):
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        (body,) = connection.execute(
            "SELECT body FROM documents WHERE name='checkpoint'"
        ).fetchone()
        fields = codec.loads(body)
        body = codec.dumps(fields | edit(fields))
        row = body, zlib.crc32(body.encode())
        connection.execute("REPLACE INTO documents VALUES ('checkpoint', ?, ?)", row)


def test_a_store_changes_nothing_and_loads_whole(finished, unbroken):
    loaded = leapfit.load(finished)
    assert_same(loaded, unbroken)
    assert loaded.summary() == unbroken.summary()
    times = ["seconds", "finished"]
    assert loaded.calls().drop(columns=times).equals(unbroken.calls().drop(columns=times))
    assert [path.name for path in finished.parent.iterdir()] == ["run.db"]


def test_a_finished_run_costs_one_call_and_no_write(finished, unbroken):
    assert_same(run(Counted(), store=finished), unbroken)  # the store learns of the wrapper
    before, counted = finished.read_bytes(), Counted()
    assert_same(run(counted, store=finished), unbroken)
    assert len(counted.points) == 1
    assert finished.read_bytes() == before


@pytest.mark.parametrize("share", [0, 0.02, 0.3, 0.6, 0.999])
def test_resuming_repeats_no_call_and_changes_no_draw(store, unbroken, share):
    at = int(share * unbroken.n_evals)
    assert (stopped := interrupt(store, at)).n_evals == leapfit.load(store).n_evals == at
    resumed = run(counted := Counted(), store=store, seed=None)
    assert_same(resumed, unbroken)
    assert counted.beyond(stopped) == points(unbroken)[at:]


def test_resuming_with_walls_failures_and_blobs(store):
    def rough(x):
        if hash(x[0]) % 50 == 0:
            raise ValueError("unlucky")
        return gaussian(x), {"sum": x.sum()}

    settings = {"log_prior": lambda x: 0.1 * x[0] if x[0] < 1.5 else -np.inf}
    expected = run(rough, **settings)
    for _ in range(3):
        interrupt(store, expected.n_evals // 4, rough, **settings)
    for result in run(rough, store=store, **settings), leapfit.load(store):
        assert_same(result, expected)
        assert result.blobs.tolist() == expected.blobs.tolist()
        assert [f.message for f in result.failures] == [f.message for f in expected.failures] != []


def test_resuming_kernel_hmc(store):
    settings = {"surrogate": leapfit.KernelFinite(size=20), "chains": 2, "max_evals": 700}
    expected = run(**settings)
    for _ in range(3):
        interrupt(store, expected.n_evals * 2 // 7, **settings)
    assert_same(run(store=store, **settings), expected)


def test_a_larger_ess_extends_the_run(finished, unbroken):
    longer = run(counted := Counted(), store=finished, ess=2 * unbroken.ess)
    assert longer.converged
    assert longer.ess >= 2 * unbroken.ess
    assert_extends(longer, unbroken, counted)
    assert_same(leapfit.load(finished), longer)


def test_a_larger_budget_extends_the_run(store):
    made = []
    for budget in 1, 7, 20, 100, 160, 200, 5000:
        result = run(counted := Counted(), store=store, max_evals=budget)
        made += counted.points[bool(made) :]
        assert points(result) == made
        assert result.n_evals <= budget
        assert leapfit.load(store).reasons == result.reasons
        assert result.converged or "Raise max_evals" in result.reasons[-1]
    assert result.converged


def test_lower_limits_lose_nothing(store, unbroken):
    interrupt(store, at := unbroken.n_evals - 5)
    for budget in 10, at - 1:
        assert run(store=store, max_evals=budget).n_evals == at
    assert_same(run(store=store), unbroken)


def test_another_x0_is_pointed_out(finished, unbroken):
    with pytest.warns(leapfit.LeapfitWarning, match="another x0"):
        assert_same(run(x0=[1, 1], store=finished), unbroken)


def test_a_mended_start_goes_on(store):
    def fails_far_out(x):
        return gaussian(x) if x[0] < 50 else np.nan

    with pytest.raises(leapfit.ModelError, match="at x0"):
        run(fails_far_out, [99, 0], store=store)
    result = run(fails_far_out, store=store)
    assert result.converged
    assert [failure.point[0] for failure in result.failures] == [99] * 3


def test_a_model_that_breaks_down_keeps_its_draws_and_goes_on_when_mended(finished, unbroken):
    def expires(x):
        if len(counted.beyond(unbroken)) > 10:
            raise OSError("licence expired")
        return gaussian(x)

    counted = Counted(expires)
    with pytest.raises(leapfit.ModelError, match="licence expired") as caught:
        run(counted, store=finished, ess=1000)
    stopped = caught.value.result
    assert stopped.draws.shape[1] >= unbroken.draws.shape[1]
    assert len(stopped.failures) <= 200
    with pytest.warns(leapfit.LeapfitWarning, match="calls are kept"):
        mended = run(store=finished, ess=1000)
    assert mended.converged
    assert points(mended)[: stopped.n_evals] == points(stopped)


def test_a_round_that_goes_differently_is_kept_and_begun_again(store, unbroken):
    stopped = interrupt(store, unbroken.n_evals - 5)
    edit_checkpoint(store, lambda fields: {"rounds": fields["rounds"] + 100})
    with pytest.warns(leapfit.LeapfitWarning, match="calls are kept"):
        result = run(counted := Counted(), store=store)
    assert result.converged
    assert_extends(result, stopped, counted)
    assert_same(leapfit.load(store), result)


def test_rounding_on_another_machine_wastes_no_call(store, unbroken, monkeypatch):
    stopped = interrupt(store, unbroken.n_evals - 5)
    locate = Run._locate
    monkeypatch.setattr(Run, "_locate", lambda run, ids, x: locate(run, ids, x * (1 + 1e-13)))
    result = run(counted := Counted(), store=store)
    assert len(counted.beyond(stopped)) == 5
    np.testing.assert_allclose(result.draws, unbroken.draws, rtol=1e-9)


@pytest.mark.parametrize(
    "edit",
    [
        lambda fields: {"state_version": 0},
        lambda fields: {"packed_state": fields["packed_state"].replace('"findings"', '"older"')},
    ],
)
def test_a_state_from_another_version(finished, unbroken, edit):
    edit_checkpoint(finished, edit)
    before = finished.read_bytes()
    assert_same(run(store=finished), unbroken)
    assert finished.read_bytes() == before
    with pytest.warns(leapfit.LeapfitWarning, match="another version"):
        longer = run(counted := Counted(), store=finished, ess=500)
    assert longer.converged
    assert_extends(longer, unbroken, counted)
    assert_same(leapfit.load(finished), longer)


def test_a_late_answer_is_not_taken_for_a_new_point(store):
    with leapfit.Sampler(X0, store=store, seed=1) as sampler:
        for _ in range(3):
            for request in sampler.ask():
                sampler.tell(request.id, gaussian(request.point))
        running = sampler.ask()
    edit_checkpoint(store, lambda fields: {"state_version": 0})
    with pytest.warns(leapfit.LeapfitWarning, match="another version"):
        leapfit.Sampler(X0, store=store).close()
    with leapfit.Sampler(X0, store=store) as sampler:
        for request in running:
            with pytest.warns(leapfit.LeapfitWarning, match="set aside"):
                sampler.tell(request.id, gaussian(request.point))
        for request in (asked := sampler.ask()):
            sampler.tell(request.id, gaussian(request.point))
    assert running
    assert asked
    result = leapfit.load(store)
    assert result.calls()["log_prob"].tolist() == list(map(gaussian, points(result)))


def test_a_store_is_read_while_it_is_written(store, unbroken):
    seen = []
    at = unbroken.n_evals - 3
    run(Counted(at=at, action=lambda: seen.append(leapfit.load(store))), store=store)
    assert points(seen[0]) == points(unbroken)[:at]
    assert not seen[0].converged
    assert seen[0].reasons[-1] == "The run has not finished."
