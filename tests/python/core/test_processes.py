"""Threads, fork, Ctrl-C, the environment and memory."""

import itertools
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import spdiv
from oracle import MEANS, METRICS, random_stack
from spdiv._core import parallel, runtime

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")

PRELUDE = """
import os, signal, sys, threading
import numpy as np, spdiv
rng = np.random.default_rng(0)
def stack(n, d):
    return np.eye(d) * rng.uniform(1, 2, (n, 1, d)) + 0.1
"""


def run(code, **environment):
    """The output of a script. The time limit only turns a hang into a failure."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def everything(n_threads):
    rng = np.random.default_rng(0)
    X, y, image = random_stack(300, 12), rng.integers(7, size=300), rng.random((400, 400))
    windows = [(top, left, 40, 40) for top in range(0, 360, 4) for left in range(0, 360, 4)]
    options = {"n_threads": n_threads}
    return [
        *(spdiv.pairwise(X, metric=metric, **options) for metric in METRICS),
        *(spdiv.mean(X, metric, **options) for metric in MEANS),
        *spdiv.kneighbors(X[:40], X, 5, **options),
        spdiv.distance(X, X[::-1], "riemann", **options),
        spdiv.class_divergences(X, y, **options),
        spdiv.class_divergences(X, y, X[:99], **options),
        spdiv.covariances(rng.normal(size=(2, 6, 200_000)), **options),
        spdiv.describe(image, **options),
        spdiv.describe(image, regions=windows, **options),
    ]


def test_any_number_of_threads_from_any_python_thread_gives_the_same_bits():
    expected = everything(1)
    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(everything, [2, 7, None]):
            for found, wanted in zip(results, expected, strict=True):
                assert_array_equal(found, wanted)


def test_the_gil_is_released():
    X, out = random_stack(1500, 24), np.full((1500, 1500), -1.0)
    arguments = X, X.copy(), "stein", out
    worker = threading.Thread(target=spdiv.pairwise, args=arguments, kwargs={"n_threads": 1})
    worker.start()
    seen_half_done = False
    while worker.is_alive():
        seen_half_done |= out[0, 1] >= 0 > out[-1, -2]
    assert seen_half_done


@pytest.mark.parametrize("n_threads", [0, -1, 1.5, "2"])
def test_bad_thread_counts(n_threads):
    for call in [spdiv.stein, spdiv.pairwise]:
        with pytest.raises(ValueError, match="n_threads"):
            call(np.eye(2), np.eye(2), n_threads=n_threads)


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"])
def test_the_environment_limits_threads(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "1")
    spdiv.show_config()
    assert "threads: 1" in capsys.readouterr().out


def test_threadpoolctl_limits_threads_and_lets_go(monkeypatch):
    before = runtime.thread_count()
    with threadpool_limits(before + 3):
        assert runtime.thread_count() == before + 3
    assert runtime.thread_count() == before
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert runtime.thread_count() == 1


@linux
def test_a_forked_child_can_use_threads():
    code = """
        X = stack(400, 20)
        expected = spdiv.pairwise(X, n_threads=2)
        if os.fork() == 0:
            os._exit(int((spdiv.pairwise(X, n_threads=2) != expected).any()))
        print(os.wait()[1])
    """
    assert run(code) == "0\n"


@linux
@pytest.mark.parametrize(
    "call",
    [
        "spdiv.class_divergences(X, np.arange(len(X)) % 2, n_threads=1)",
        "spdiv.kneighbors(X, X, 20, 'riemann', n_threads=2)",
        "spdiv.pairwise(big, metric='logeuclid')",
        "spdiv.geodesic(big[0], 2 * big[0], np.linspace(0, 1, 24))",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    """The signal comes after so much work, not so much time, so no number of cores outruns it."""
    code = f"""
        X, big = stack(100_000, 16), np.broadcast_to(stack(1, 1500), (16, 1500, 1500))
        signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        try:
            {call}
        except KeyboardInterrupt:
            print(spdiv.pairwise(X[:500]).shape)
    """
    assert run(code) == "(500, 500)\n"


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_shared_tasks_keep_their_order_and_raise_the_first_error(n_threads):
    def task(i):
        if i in (3, 4, 50):
            raise ValueError(i)
        return -i

    with runtime.running(n_threads):
        assert parallel.for_all(task, range(5, 50), work=np.inf) == list(range(-5, -50, -1))
        with pytest.raises(ValueError, match=r"^3$"):
            parallel.for_all(task, itertools.count(), work=np.inf)


def test_a_workers_call_of_the_core_stops_when_its_result_is_abandoned():
    X, started, ended = random_stack(400_000, 4), threading.Event(), Future()

    def task(i):
        if i == 0:
            started.wait()
            raise ValueError("the first failed")
        try:
            started.set()
            spdiv.class_divergences(X, np.arange(len(X)) % 2)
        except KeyboardInterrupt:
            ended.set_result(True)

    with runtime.running(2), pytest.raises(ValueError, match="the first failed"):
        list(parallel.in_threads(task, range(2)))
    assert ended.result(timeout=120)


def test_progress_is_drawn_only_when_wanted(capsys):
    X = random_stack(1800, 40)
    for progress in [None, False, True]:
        spdiv.pairwise(X, n_threads=1, progress=progress)
        assert ("divergences" in capsys.readouterr().err) == bool(progress)


def test_a_bar_leaves_threads_and_multiprocessing_alone():
    code = """
        import multiprocessing, threading
        from spdiv._core.runtime import progress_bar
        progress_bar(1, "").close()
        print(multiprocessing.get_start_method(allow_none=True), threading.active_count())
    """
    assert run(code) == "None 1\n"


def test_the_portable_kernel_can_be_forced():
    code = "spdiv.show_config(); print(round(spdiv.stein(np.eye(2), 4 * np.eye(2)), 12))"
    output = run(code, SPDIV_SIMD="baseline")
    assert "SIMD level: baseline" in output
    assert "0.446287102628" in output


def test_the_functions_import_nothing_heavy():
    code = """
        spdiv.pairwise(stack(3, 2))
        print([name for name in ["scipy", "sklearn", "PIL", "tqdm", "dask"] if name in sys.modules])
    """
    assert run(code) == "[]\n"


def test_a_result_too_large_for_memory_is_refused():
    X = np.ones((3_000_000, 1, 1))
    for call in [spdiv.pairwise, spdiv.kernel, lambda X: spdiv.stein(X[:, None], X)]:
        with pytest.raises(MemoryError, match=r"out=.*kneighbors"):
            call(X)
    with pytest.raises(MemoryError, match="fewer neighbours"):
        spdiv.kneighbors(X, X, len(X))


CAP = """
import resource
def cap(megabytes):
    used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + int(megabytes * 2**20), -1))
"""


@linux
def test_refusals_under_a_memory_cap():
    code = """
        X, big, wide = stack(400_000, 8), stack(1, 2048), np.zeros((1, 2049, 2049))
        cap(60)
        for call in [
            lambda: spdiv.pairwise(X[:10_000]),
            lambda: spdiv.pairwise(X[:1], X),
            lambda: spdiv.pairwise(big, metric="riemann"),
            lambda: spdiv.covariances(np.ones((100, 2000, 2))),
            lambda: spdiv.pairwise(wide),
        ]:
            try:
                call()
            except (MemoryError, ValueError) as error:
                print(type(error).__name__)
        print(spdiv.pairwise(X[:9]).shape)
    """
    assert run(CAP + textwrap.dedent(code)) == "MemoryError\n" * 4 + "ValueError\n(9, 9)\n"


@linux
def test_results_and_reductions_need_no_n_by_n_memory(tmp_path):
    """Each call would need 288 MB for its matrix, and has 60."""
    code = f"""
        X = stack(6000, 3)
        cap(60)
        out = np.memmap({str(tmp_path / "J")!r}, float, "w+", shape=(6000, 6000))
        spdiv.pairwise(X, out=out, n_threads=2)
        patterns = spdiv.class_divergences(X, np.zeros(6000), n_threads=2)
        values, _ = spdiv.kneighbors(X, X, 2, n_threads=2)
        print(np.isclose(patterns[7, 0], out[7].sum() / 5999), values[7, 1] == np.sort(out[7])[1])
    """
    assert run(CAP + textwrap.dedent(code)) == "True True\n"


@linux
@pytest.mark.parametrize("metric", ["stein", "riemann", "wasserstein"])
def test_a_mean_never_aborts_under_a_memory_cap(metric):
    """The cap rises by half a matrix at a time, so each allocation in turn is the one refused."""
    code = f"""
        X, refusals = stack(2, 180), 0
        while True:
            cap(0.5 + refusals / 8)
            try:
                M = spdiv.mean(X, "{metric}", tol=1e-3, n_threads=1)
                break
            except MemoryError:
                refusals += 1
            except RuntimeError as error:
                refusals += 1
                assert "cannot start worker threads" in str(error)
        cap(1000)
        print(refusals > 8, (M == spdiv.mean(X, "{metric}", tol=1e-3)).all())
    """
    # glibc itself aborts if a new thread can get no heap of its own, so the threads share one.
    assert run(CAP + textwrap.dedent(code), MALLOC_ARENA_MAX="1") == "True True\n"
