"""A run leaves the machine's threads and its accelerator to the model."""

from runs.cases import start_script

THREADS = """
    import scipy.linalg, threadpoolctl

    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    blas.limit(limits=3)  # OMP_NUM_THREADS would be cut to the number of cores
    in_simulator, in_leapfit, latest = set(), set(), []

    def threads():
        return {library.num_threads for library in blas.lib_controllers}

    def simulator(x):
        in_simulator.update(threads())
        latest.append(x.tolist())
        return x

    def log_prob(x, outputs):
        if x.tolist() not in latest:  # emulated outputs, so leapfit is computing
            in_leapfit.update(threads())
            if interrupt:
                press_ctrl_c()
        return gaussian(outputs)

    for interrupt in False, True:
        result = (interrupted if interrupt else run)(log_prob, simulator=simulator, max_evals=12)
        assert result.interrupted == interrupt
        assert (in_simulator, in_leapfit, threads()) == ({3}, {1}, {3})
"""

# No accelerator is needed: with a default device that does not exist, any work on it is an error.
DEVICE = """
    import jax, pytest

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_default_device", "tpu")
    seen = set()

    class Round(leapfit.Energy):
        def __call__(self, x):
            return x @ x / 2

    def log_prob(x):
        seen.add((jax.config.jax_default_device, jax.config.jax_enable_x64))
        return gaussian(x) - 0.1 * x[0] ** 4

    for surrogate in None, Round(), leapfit.KernelFinite(size=20):
        assert run(log_prob, surrogate=surrogate, chains=2, ess=10**4, max_evals=300).draws.size
    assert seen == {("tpu", False)}
    with pytest.raises(leapfit.ModelError, match="backend.* tpu"):
        run(lambda x: float(jax.numpy.sin(x[0])))
"""


def assert_runs(folder, source):
    script = start_script(folder, source)
    errors = script.communicate()[1]
    assert script.returncode == 0, errors


def test_blas_has_one_thread_only_while_leapfit_computes(tmp_path):
    assert_runs(tmp_path, THREADS)


def test_sampling_keeps_jax_on_the_cpu_and_leaves_the_model_its_device(tmp_path):
    assert_runs(tmp_path, DEVICE)
