import csv
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy import stats

import compare_methods
from ann_mnist import ANN
from helpers import ROOT, assert_refused, copy_project, edit, python, start, write_idx_set
from jitdigits import plots
from jitdigits.errors import InputError
from jitdigits.sweep import table, uncertainty, workers
from jitdigits.sweep.runs import Run
from knn_mnist import KNN
from mlp_mnist import MLP

GRID = ["--methods", "mlp", "knn", "--grid", "lr=0.01,0.03,1e6", "k=1,3", "--seeds", 2]
WORKER = [
    "--nthreads=1",
    "--no-nanny",
    "--host=127.0.0.1",
    "--no-dashboard",
    "--dashboard-address=127.0.0.1:0",
]


def results(folder="comparison", *columns):
    rows = csv.DictReader(Path(folder, "results.csv").read_text().splitlines())
    return {
        row["name"]: [row[c] for c in columns or ("validation_accuracy", "accuracy", "status")]
        for row in rows
    }


def test_a_grid_is_ranked_on_validation(cli, small, small_folder):
    status, out, _ = cli(compare_methods, *GRID, "--data", small_folder)
    rows = results()
    assert status == 0 and "±" in out and "Top two on the validation images" in out
    assert rows.pop("mlp lr=1e6") == ["", "", "diverged"]
    validation = [float(row[0]) for row in rows.values()]
    assert validation == sorted(validation, reverse=True)
    assert sum(bool(row[1]) for row in rows.values()) == 2  # one winner for each method

    train, validation = small.train.take(slice(500)), small.train.take(slice(500, None))
    direct = [MLP(lr=0.03, seed=seed).fit(*train).score(*validation) for seed in (0, 1)]
    assert float(rows["mlp lr=0.03"][0]) == pytest.approx(np.mean(direct))
    assert Path("comparison/results.md").read_text("utf-8") == out
    assert len(list(Path().glob("comparison/runs/*/run.log"))) == 8  # KNN uses no seed


def test_only_what_is_missing_is_run(cli, small):
    flags = [
        "--methods",
        "mlp",
        "--seeds",
        3,
        "--data",
        write_idx_set("set", small.train, small.test),
    ]
    first = cli(compare_methods, *flags)
    again = cli(compare_methods, *flags)
    assert again[1] == first[1] and "3 of 3 runs are already" in again[2]
    stored = sorted(Path().glob("comparison/runs/*/result.json"))
    stored[0].unlink()
    stored[1].write_text("{")
    assert "1 of 3" in cli(compare_methods, *flags)[2]
    write_idx_set("set", (small.train.images[::-1], small.train.labels[::-1]), small.test)
    assert "0 of 3" in cli(compare_methods, *flags)[2]


@pytest.mark.slow
def test_every_published_row_comes_from_one_run(cli, small, small_folder):
    rows = compare_methods.classic_rows(compare_methods._parser().parse_args([]))
    assert sum(row.published is not None for row in rows) == 10
    assert len({id(row.runs) for row in rows if row.name.startswith("ann")}) == 1

    cli(compare_methods, "--data", small_folder, "--train-limit", 100)
    shown = results("comparison", "published", "accuracy")
    direct = ANN(epochs=20).fit(*small.train.take(slice(100)))
    assert len(shown) == 10 and shown["ann, 20 epochs"] == ["", str(direct.score(*small.test))]


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--methods mlp --grid k=1", "'k'"),
        ("--methods mlp --grid lr=0.1,-1", "--lr"),
        ("--methods mlp --grid lr", "lr=0.01"),
        ("--methods forest", "forest"),
        ("--methods knn:fast", "classic, best"),
        ("--jobs 2 --scheduler x", "--jobs"),
    ],
)
def test_mistakes_stop_it_before_anything_runs(cli, flags, word):
    assert_refused(cli(compare_methods, *flags.split()), word)
    assert not Path("comparison").exists()


def test_paired_tests():
    rng = np.random.default_rng(0)
    first, second = np.array([[1] * 9 + [0] + [1] * 90]), np.array([[0] * 9 + [1] + [1] * 90])
    assert uncertainty.paired_test(first, second)[1] == pytest.approx(
        2 * stats.binom.cdf(1, 10, 0.5)
    )
    assert uncertainty.paired_test(first, first)[1] == 1
    equals = [uncertainty.paired_test(*rng.random((2, 3, 500)) < 0.9)[1] for _ in range(200)]
    assert np.mean(np.less(equals, 0.05)) <= 0.05
    assert (
        uncertainty.paired_test(rng.random((3, 2000)) < 0.95, rng.random((3, 2000)) < 0.85)[1]
        < 0.01
    )


def test_a_dead_process_costs_only_its_own_run(small):
    runs = [Run(MLP, MLP(epochs=epochs).checked_settings()) for epochs in (1, 10**6, 1)]
    finished = workers.in_processes(runs, small, 1, jobs=1)
    others = set(multiprocessing.active_children())  # which joblib keeps
    statuses = [next(finished)[1]["status"]]
    [worker] = set(multiprocessing.active_children()) - others
    time.sleep(0.5)  # for it to take the next run
    worker.terminate()
    assert statuses + [result["status"] for _, result in finished] == ["done", "crashed", "done"]


def test_a_process_that_dies_as_it_starts_stops_the_sweep(cli, small_folder, monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text(
        "import os, sys\nif any('popen_loky' in word for word in sys.orig_argv): os._exit(3)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    flags = "--methods", "knn", "--grid", "k=1,3", "--data", small_folder, "--jobs", 2
    status, _, err = cli(compare_methods, *flags)
    assert status == 1 and "as it started" in err and "memory" not in err


def test_a_caller_needs_no_main_guard(small_folder):
    flags = ["--methods", "knn", "--grid", "k=1,3", "--data", str(small_folder), "--jobs", "2"]
    Path("mine.py").write_text(
        f"import compare_methods; print('top'); compare_methods.main({flags})"
    )
    assert python("mine.py", PYTHONPATH=str(ROOT))[0].count("top\n") == 1
    assert [row[-1] for row in results().values()] == ["done", "done"]


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.1, 0.3, 2])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_sweep_or_prints_a_traceback(small_folder, delay, ending):
    flags = "--methods mlp --grid epochs=999999 --seeds 3 --jobs 2 --data".split()
    command = [sys.executable, ROOT / "compare_methods.py", *flags, small_folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as sweep:
        next(line for line in sweep.stderr if "runs are already" in line)
        time.sleep(delay)
        (os.killpg if ending == signal.SIGINT else os.kill)(sweep.pid, ending)
        said = sweep.communicate(timeout=30)[1]  # which waits for all who hold the pipe
    assert ending == signal.SIGKILL or (sweep.returncode, said) == (130, "Interrupted.\n")


@pytest.mark.slow
def test_a_cluster_that_loses_its_last_worker_is_an_error(small, monkeypatch):
    import distributed

    monkeypatch.setattr(workers, "PATIENCE", 1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        runs = [Run(MLP, MLP(epochs=300, seed=seed).checked_settings()) for seed in range(200)]
        finished = workers.on_cluster(runs, small, 1, cluster.scheduler_address)
        next(finished)
        cluster.scale(0)
        with pytest.raises(InputError, match="no worker answers"):
            list(finished)


def test_a_worker_with_other_code_is_refused(cli, small_folder):
    import distributed

    copy_project()
    edit("jitdigits/kernels/dense.py", "max(z[j], ZERO)", "np.tanh(z[j])")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 0}
    with distributed.LocalCluster(processes=True, **local) as cluster:
        address = cluster.scheduler_address
        worker = start("-m", "dask", "worker", address, *WORKER, PYTHONPATH=str(Path.cwd()))
        try:
            cluster.wait_for_workers(1, 60)
            [name] = cluster.scheduler.workers
            flags = "--methods", "mlp", "--data", small_folder, "--scheduler", address
            status, _, err = cli(compare_methods, *flags)
        finally:
            worker.kill()
            worker.communicate()
    assert status == 1 and f"worker {name} has other code" in err
    assert not list(Path().rglob("result.json"))


@pytest.mark.slow
def test_processes_and_a_cluster_agree_though_a_worker_is_killed(cli, small_folder):
    import distributed

    flags = [
        "--methods",
        "mlp",
        "--grid",
        "lr=0.01,0.02,0.03",
        "epochs=30",
        "--seeds",
        4,
        "--data",
        small_folder,
    ]
    cli(compare_methods, *flags, "--out", "here")
    cli(compare_methods, *flags, "--out", "jobs", "--jobs", 2)
    assert results("jobs") == results("here")

    with distributed.LocalCluster(
        n_workers=0, processes=True, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        pair = [start("-m", "dask", "worker", address, *WORKER, PYTHONPATH=str(ROOT)) for _ in "ab"]

        def kill_one_midway():
            while not list(Path().glob("dask/runs/*/result.json")) and pair[0].poll() is None:
                time.sleep(0.01)
            pair[0].kill()

        try:
            cluster.wait_for_workers(2, 60)
            threading.Thread(target=kill_one_midway, daemon=True).start()
            assert cli(compare_methods, *flags, "--out", "dask", "--scheduler", address)[0] == 0
            assert pair[0].poll() is not None
        finally:
            for process in pair:
                process.kill()
                process.communicate()
    assert results("dask") == results("here")


def test_latex_keeps_text_as_text(cli, small_folder):
    cli(compare_methods, "--methods", "mlp", "--grid", "skip_below=0", "--data", small_folder)
    assert "mlp skip\\_below=0 & " in Path("comparison/results.tex").read_text()
    row = table.Row("[\\input{x}] 5% $&#~^\n", "", [Run(MLP, {})])
    line = table.Line(row, [{"accuracy": 0.5, "images": {"test": 100}}], "done")
    assert " ".join(table.latex([line], []).splitlines()[4].split()) == (
        r"{[}\textbackslash{}input\{x\}{]} 5\% \$\&\#\textasciitilde{}\textasciicircum{}"
        r"\textbackslash{}n & 50.00\% & 40.38 to 59.62\% \\"
    )


@pytest.mark.parametrize("grid", ["k=1,3", "train_limit=50,200"])
def test_the_plot_shows_the_tables_intervals(cli, small_folder, monkeypatch, grid):
    figures, save = [], plots.save
    monkeypatch.setattr(plots, "save", lambda *given: (figures.append(given[0]), save(*given)))
    flags = "--methods", "knn", "--grid", grid, "--data", small_folder, "--plot", "paper.pdf"
    assert cli(compare_methods, *flags)[0] == 0 and Path("paper.pdf").read_bytes()[:4] == b"%PDF"
    bars = [bar[:, 1] for drawn in figures[0].axes[0].collections for bar in drawn.get_segments()]
    measure = "accuracy" if "limit" in grid else "validation_accuracy"
    ends = pandas.read_csv("comparison/results.csv")[[f"{measure}_high", f"{measure}_low"]]
    np.testing.assert_allclose(bars, 100 * (1 - ends))


def test_sizes_do_not_compete_and_a_method_without_a_seed_runs_once(cli, small, small_folder):
    flags = "--methods knn mlp --grid train_limit=50,200 --seeds 2 --data".split()
    status, out, err = cli(compare_methods, *flags, small_folder)
    assert status == 0 and "0 of 6 runs" in err and "± 0.00" not in out
    rows = pandas.read_csv("comparison/results.csv")
    direct = [KNN().fit(*small.train.take(slice(n))).score(*small.test) for n in (50, 200)]
    assert rows["accuracy"][:2].tolist() == direct and rows["seeds"].tolist() == [1, 1, 2, 2]
    assert rows.groupby("train_limit")["p_value"].count().tolist() == [1, 1]
    ends = stats.binomtest(round(200 * direct[0]), 200).proportion_ci(method="wilson")
    assert [rows["accuracy_low"][0], rows["accuracy_high"][0]] == pytest.approx(ends)
    assert f"{100 * ends[0]:.2f} to " in Path("comparison/results.tex").read_text()

    cli(
        compare_methods,
        *"--methods knn --grid train_limit=50,200 k=1,3 --data".split(),
        small_folder,
    )
    rows = pandas.read_csv("comparison/results.csv")
    assert rows.groupby("train_limit")["accuracy"].count().tolist() == [1, 1]
    too_many = cli(compare_methods, "--grid", "train_limit=601", "--data", small_folder)
    assert_refused(too_many, "only 600")


def test_holms_correction_and_the_seeds_share_of_an_interval():
    assert uncertainty.holm([0.04, 0.01, 0.03, 0.6], 4) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    expected = stats.t.interval(0.95, 2, 0.9, 0.01 / 3**0.5)
    assert uncertainty.interval([0.89, 0.9, 0.91], 10**12) == pytest.approx(expected)


@pytest.mark.slow
def test_a_cluster_shares_the_runs_and_survives_the_loss_of_every_copy_of_the_data(mnist):
    import distributed

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        runs = [Run(MLP, MLP(epochs=1, seed=seed).checked_settings()) for seed in range(8)]
        finished = workers.on_cluster(runs, mnist, 1, cluster.scheduler_address)
        first = [next(finished) for _ in range(4)]
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        client.restart_workers(list(cluster.scheduler.workers))
        assert [result["status"] for _, result in [*first, *finished]] == ["done"] * 8
