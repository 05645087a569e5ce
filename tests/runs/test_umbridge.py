import contextlib
import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from runs.cases import assert_same, evaluate, run

import leapfit
from leapfit import UMBridge
from leapfit.evaluate import umbridge

SERVER = """
import socket, sys, time
import umbridge
from aiohttp import web

class Posterior(umbridge.Model):
    def get_input_sizes(self, config): return [1, 1]
    def get_output_sizes(self, config): return [1, 2]
    def supports_evaluate(self): return True
    def __call__(self, inputs, config):
        (a,), (b,) = inputs
        time.sleep(config.get("sleep", 0))
        return [[float(config.get("value", -0.5 * (a**2 + (b - a) ** 2)))], [a, b]]

class Forward(Posterior):
    def get_output_sizes(self, config): return [2]
    def __call__(self, inputs, config): return [[1.0, 2.0]]

# serve_models would listen on every address.
run_app, listener = web.run_app, socket.socket(fileno=int(sys.argv[1]))
web.run_app = lambda app, port: run_app(app, sock=listener, print=None)
umbridge.serve_models([Posterior("posterior"), Forward("inf or nan")], max_workers=4)
"""


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", SERVER, str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    yield address
    server.kill()
    server.wait()


def test_a_server_gives_the_same_draws_as_python(url, unbroken):
    result = run(UMBridge(url, "posterior"), workers=2)
    assert_same(result, unbroken)
    np.testing.assert_array_equal(result.blobs, result.draws)


def test_a_simulator_gives_every_output(url):
    forward, model = UMBridge(url, "inf or nan"), UMBridge(url, "posterior")
    assert forward._for_run(("a", "b"), simulator=True)([0, 0]).tolist() == [1, 2]
    outputs = model._for_run(("a", "b"), simulator=True)([2, 3])
    np.testing.assert_equal(outputs, {"output_0": [-2.5], "output_1": [2, 3]})
    assert model([2, 3])[0] == model._for_run(("a", "b"), simulator=False)([2, 3])[0] == -2.5


@pytest.mark.parametrize("value", ["-inf", "inf", "nan"])
def test_values_that_json_lacks(url, value):
    found, _ = UMBridge(f"{url}/", "posterior", config={"value": value})([0, 0])
    np.testing.assert_equal(found, float(value))


def test_a_timeout_ends_the_wait(url):
    result = run(UMBridge(url, "posterior", config={"sleep": 600}), timeout=1, max_evals=1)
    assert [failure.kind for failure in result.failures] == ["timeout"]
    assert "may take one call at a time" in result.failures[0].message


@pytest.mark.parametrize(
    ("name", "config", "x0", "message"),
    [
        (None, {}, [0, 0], r"has the models \['posterior', 'inf or nan'\]"),
        ("posterior", {}, [0, 0, 0], "takes 2 parameters, and was given 3"),
        ("inf or nan", {}, [0, 0], "has 2 numbers"),
        ("posterior", {"value": "text"}, [0, 0], "answered 500"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(url, name, config, x0, message):
    with pytest.raises(leapfit.ModelError, match=message):
        run(UMBridge(url, name, config=config), x0)


@contextlib.contextmanager
def serving(answer):
    """A server that writes JSON as the C++ one does. `answer(x)` may give a status, or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply({"protocolVersion": 1.0, "models": ["model"]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/InputSizes":
                self.reply({"inputSizes": [1]})
            elif isinstance(outcome := answer(body["input"][0][0]), list):
                self.reply({"output": outcome})
            elif outcome:
                self.send_error(outcome)

        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield UMBridge(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def test_a_dropped_connection_and_a_gateway_s_error_are_tried_again():
    outcomes = iter([None, 503, [[-2.5]]])
    with (
        serving(lambda x: next(outcomes)) as model,
        pytest.warns(leapfit.LeapfitWarning, match="Trying again"),
    ):
        assert model([0]) == -2.5


def test_the_model_s_own_error_is_not_tried_again():
    outcomes = iter([500, [[-2.5]]])
    with serving(lambda x: next(outcomes)) as model:
        first, second = evaluate(model, 2, timeout=None)
    assert (first.failure.kind, second.value) == ("exception", -2.5)


@pytest.mark.filterwarnings("ignore:.*Trying again")
def test_a_server_that_stays_away_is_not_waited_for_until_it_is_back(monkeypatch):
    monkeypatch.setattr(umbridge, "_PAUSES", (0, 0))
    seen = []
    with serving(lambda x: seen.append(x) or ([[0.0]] if x == 4 else None)) as model:
        answers = evaluate(model, 6, timeout=None)
    assert [seen.count(x) for x in range(6)] == [3, 3, 1, 1, 1, 3]
    assert [answer.id for answer in answers if not answer.failure] == [4]


def test_waiting_in_a_server_s_queue_is_not_timed():
    turn = threading.Lock()

    def one_at_a_time(x):
        with turn:
            time.sleep(0.4)
        return [[x]]

    with serving(one_at_a_time) as model:
        answers = evaluate(lambda x: model(x), 12, workers=8, timeout=2)
    assert [answer.value for answer in answers] == list(range(12))


def test_null_is_a_failure_that_is_explained_and_the_lowest_number_is_minus_infinity():
    outcomes = [[None], [1.0]], [[-1e300], [None]], [[-sys.float_info.max], [1.0]]
    with serving(lambda x: outcomes[int(x)].copy()) as model:
        null, *others = evaluate(model, 3, timeout=None)
    assert null.failure.kind == "nan"
    assert "NaN, +inf and -inf alike" in null.failure.message
    assert "return -1e+300" in null.failure.message
    assert [(answer.value, answer.failure) for answer in others] == [(-np.inf, None)] * 2


@pytest.mark.filterwarnings("ignore:.*Trying again")
def test_a_server_that_is_down(monkeypatch):
    monkeypatch.setattr(umbridge, "_PAUSES", (0, 0))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(leapfit.ModelError, match="Check that the server is running"):
            run(UMBridge(f"http://127.0.0.1:{unheard.getsockname()[1]}"))


@pytest.mark.filterwarnings("ignore::leapfit.NotConvergedWarning")
@pytest.mark.parametrize(
    ("address", "path", "authorization"),
    [
        ("http://me:s3cret@{}", "/Info", "Basic bWU6czNjcmV0"),
        ("http://{}/s3cret/", "/s3cret/Info", None),
        ("http://{}/api?token=s3cret", "/api/Info?token=s3cret", None),
    ],
)
def test_a_token_reaches_the_server_and_nothing_else(store, address, path, authorization):
    seen = []

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            self.send_error(404, explain=f"There is no {seen[-1]} for s3cret")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        model = UMBridge(address.format(f"127.0.0.1:{server.server_port}"))
        try:
            with pytest.raises(leapfit.ModelError, match="answered 404") as caught:
                run(model, store=store)
        finally:
            server.shutdown()
    assert set(seen) == {(path, authorization)}
    caught.value.result.report(page := store.with_suffix(".html"))
    files = store.read_bytes() + page.read_bytes()
    assert b"answered 404" in files
    assert b"127.0.0.1" not in files
    for secret in "s3cret", "bWU6czNjcmV0":
        assert secret not in f"{model!r} {caught.value} {files}"


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(leapfit.InputError, match="Give one like"):
        UMBridge("localhost:4242")
    with pytest.raises(leapfit.InputError, match="config is not JSON"):
        UMBridge("http://127.0.0.1:4242", config={"mesh": np.zeros(2)})
