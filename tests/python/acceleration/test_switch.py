"""Switching on and off, in this process, in new ones and in joblib's workers."""

import functools
import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

pytest.importorskip("pyriemann")
from pyriemann.classification import MDM, SVC
from pyriemann.geometry import base, mean
from pyriemann.geometry.base import logm
from pyriemann.geometry.mean import mean_riemann

import spdiv
from spdiv.acceleration.patch import COUNTS

X = spdiv.covariances(np.random.default_rng(0).normal(size=(12, 3, 30)))
y = np.arange(12) % 2


def is_accelerated(function=logm):
    before = sum(COUNTS.values())
    function(X)
    return sum(COUNTS.values()) > before


def python(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_a_block_leaves_nothing_behind_even_after_an_error():
    def state():
        functions = [(f.__code__, f.__kwdefaults__, dict(vars(f))) for f in (logm, mean_riemann)]
        backends = [backend.submit for backend in joblib.parallel.BACKENDS.values()]
        return functions, list(sys.meta_path), backends

    before = state()
    with pytest.raises(KeyError), spdiv.accelerate():
        raise KeyError(is_accelerated())
    assert not is_accelerated()
    assert state() == before


def test_twice_counts_once_and_lasts_until_both_are_undone():
    first, second = spdiv.accelerate(), spdiv.accelerate()
    logm(X)
    first.undo()
    first.undo()
    assert is_accelerated()
    second.undo()
    assert not is_accelerated()
    assert (first.calls, second.calls) == ({"logm": 1}, {"logm": 2})


def test_whatever_already_holds_a_function_follows():
    held = mean_riemann
    holders = [
        mean_riemann,
        mean.mean_functions["riemann"],
        functools.partial(mean_riemann, tol=1e-9),
        lambda X, default=mean_riemann: default(X),
        lambda X: held(X),
    ]
    with spdiv.accelerate() as acceleration, ThreadPoolExecutor(1) as thread:
        for holder in holders:
            thread.submit(holder, X).result()
    assert acceleration.calls == {"mean_riemann": len(holders)}


@pytest.mark.parametrize("function", [logm, mean_riemann])
def test_a_function_looks_the_same(function):
    views = inspect.signature, inspect.getsource, inspect.getdoc, repr, pickle.dumps
    before = [view(function) for view in views]
    with spdiv.accelerate():
        assert [view(function) for view in views] == before


def test_the_report_counts_calls_and_reasons():
    with spdiv.accelerate() as acceleration:
        logm(X)
        for _ in range(2):
            logm(np.eye(2, dtype=int))
        base.sqrtm(np.ones((2, 2)))
    assert acceleration.report().splitlines() == [
        "function                  in spdiv  fell back  why",
        "logm                             1          2  dtype int64 (2)",
        "sqrtm                            0          1  singular (1)",
    ]


def test_changed_functions_are_kept_with_one_warning(monkeypatch):
    monkeypatch.delattr(base, "expm")
    monkeypatch.setattr(base, "sqrtm", base.powm)
    monkeypatch.setattr(base, "invsqrtm", lambda C: C)
    monkeypatch.setitem(mean.mean_logdet.__wrapped__.__kwdefaults__, "tol", 1e-3)
    with pytest.warns(UserWarning, match=": expm, sqrtm, invsqrtm, mean_logdet$") as caught:
        acceleration = spdiv.accelerate()
    with acceleration:
        assert is_accelerated()
        assert not is_accelerated(mean.mean_logdet)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_model_loads_without_spdiv():
    with spdiv.accelerate():
        models = [MDM({"mean": mean_riemann, "distance": "riemann"}).fit(X, y), SVC().fit(X, y)]
        stored, expected = pickle.dumps((models, X)), [m.predict(X).tolist() for m in models]
    program = (
        "import pickle, sys; sys.modules['spdiv'] = None\n"
        "models, X = pickle.load(sys.stdin.buffer); print([m.predict(X).tolist() for m in models])"
    )
    assert python("-c", program, input=stored)[:2] == (0, f"{expected}{os.linesep}")


def test_workers_follow_the_switch_and_give_the_same_results():
    def fit(n_jobs):
        return MDM(n_jobs=n_jobs).fit(X, y).covmeans_

    plain = fit(1)
    with spdiv.accelerate() as acceleration:
        np.testing.assert_array_equal(fit(2), fit(1))
    assert acceleration.calls == {"mean_riemann": 4}
    np.testing.assert_array_equal(fit(2), plain)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_backend_that_was_chosen_earlier_follows(backend):
    with joblib.parallel_config(backend=backend), spdiv.accelerate() as acceleration:
        MDM(n_jobs=2).fit(X, y)
    assert acceleration.calls == {"mean_riemann": 2}


def test_workers_that_already_run_follow():
    with joblib.Parallel(2) as parallel:
        parallel([joblib.delayed(logm)(X)])
        with spdiv.accelerate() as acceleration:
            parallel([joblib.delayed(logm)(X)])
    assert acceleration.calls == {"logm": 1}


def test_workers_do_not_repeat_the_warning_of_a_version():
    program = """
import joblib, pyriemann, spdiv
def later():
    import pyriemann
    pyriemann.__version__ = "9.0"
later()
spdiv.accelerate()
joblib.Parallel(2, batch_size=1)(joblib.delayed(later)() for _ in range(6))
"""
    status, _, error = python("-c", program)
    assert (status, error.count("not checked")) == (0, 1)


def test_a_memmap_is_taken(tmp_path):
    np.save(tmp_path / "X.npy", X)
    with spdiv.accelerate() as acceleration:
        result = logm(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert type(result) is np.ndarray
    assert acceleration.calls == {"logm": 1}


def test_it_may_come_before_the_import_and_imports_nothing_early():
    program = """
import sys, spdiv
finders = list(sys.meta_path)
spdiv.accelerate().undo()
assert sys.meta_path == finders
acceleration = spdiv.accelerate()
assert not {"pyriemann", "numpy"} & set(sys.modules)
from pyriemann.utils.base import logm
import numpy
logm(numpy.eye(2))
assert acceleration.calls == {"logm": 1}
"""
    assert python("-W", "ignore", "-c", program) == (0, "", "")


def test_without_pyriemann_it_warns(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyriemann", None)
    with pytest.warns(UserWarning, match="pip install pyriemann"):
        spdiv.accelerate().undo()


SCRIPT = """
import atexit, pickle, sys, warnings
class Own: pass
print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()))
print(__spec__ and __spec__.name)
print(sys.stdout.errors, warnings.filters, "numpy" in sys.modules, input())
warnings.warn("old", DeprecationWarning)
atexit.register(lambda: print(pickle.dumps(Own())))
def end():
    {}
end()
"""


@pytest.mark.parametrize(
    "ending",
    ["pass", "sys.exit(3)", "sys.exit('why')", "int('x')", "raise KeyboardInterrupt", "1 +"],
)
@pytest.mark.parametrize("target", ["folder/script.py", "-m folder.script"])
def test_the_command_runs_a_script_as_python_does(tmp_path, target, ending):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "script.py").write_text(SCRIPT.format(ending))
    words = *target.split(), "--", "-m", "--report", "-h", "--version", "two words"
    run = functools.partial(python, cwd=tmp_path, input=b"typed")
    assert run("-m", "spdiv", "accelerate", *words) == run(*words)


@pytest.mark.parametrize("target", ["package/__main__.py", "-m package"])
def test_the_command_accelerates_and_reports(tmp_path, target):
    script = tmp_path / "package" / "__main__.py"
    script.parent.mkdir()
    script.write_text("import numpy, pyriemann; pyriemann.geometry.base.logm(numpy.eye(2))")
    words = "-m", "spdiv", "accelerate", "--report", *target.split()
    status, out, error = python(*words, cwd=tmp_path)
    assert (status, out, error.splitlines()[-1].split()) == (0, "", ["logm", "1", "0"])


def test_a_missing_module_gets_pythons_own_error():
    assert python("-m", "spdiv", "accelerate", "-m", "no_such") == python("-m", "no_such")


@pytest.mark.parametrize(("words", "message"), [([], "name the script"), (["no.py"], "not a file")])
def test_the_command_needs_a_script(words, message):
    status, _, error = python("-m", "spdiv", "accelerate", *words)
    assert status == 2
    assert message in error
