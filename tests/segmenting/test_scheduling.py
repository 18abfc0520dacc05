import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from itertools import count, islice

import cv2
import distributed
import numpy as np
import psutil
import pytest
import tifffile
from textured import contents, linear_model, save_scenes, scene

from imgfeat import ImgfeatError
from imgfeat.pipelines import scheduling
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.segmenting import segment
from imgfeat.pipelines.segmenting.features import write_features
from imgfeat.pipelines.segmenting.job import SegmentJob


def test_a_stream_is_in_order_and_draws_only_a_few_tasks_ahead():
    drawn = count()
    with (
        Execution(2) as execution,
        closing(execution.stream(task(abs, -n) for n in drawn)) as results,
    ):
        assert list(islice(results, 50)) == list(range(50))
    assert next(drawn) <= 58


def test_tasks_in_one_graph_share_their_inputs():
    calls = count(3)
    shared = task(next, calls)
    with Execution(2) as execution:
        assert execution.compute(task(pow, shared, 2), task(pow, 2, shared)) == (9, 8)


@pytest.mark.parametrize("workers", [1, 3])
def test_tasks_that_run_tasks_do_not_wait_for_each_other(workers):
    def total(runner, end):
        return sum(runner.stream(task(abs, number) for number in range(end)))

    with Execution(workers) as execution:
        totals = execution.stream(task(total, execution.inner_runner, end) for end in range(30))
        assert list(totals) == [sum(range(end)) for end in range(30)]


def test_an_idle_thread_takes_a_share_of_a_nested_stream():
    both = threading.Barrier(2, timeout=30)

    def meet(runner):
        return sorted(runner.stream(task(both.wait) for _ in range(2)))

    with Execution(2) as execution:
        assert list(execution.stream([task(meet, execution.inner_runner)])) == [[0, 1]]


def test_abandoning_a_stream_stops_the_streams_within_its_tasks():
    started, drawn = threading.Event(), count()

    def long_task(runner):
        started.set()
        return sum(runner.stream(task(abs, number) for number in islice(drawn, 10**5)))

    def tasks(execution):
        yield task(long_task, execution.inner_runner)
        started.wait()
        raise KeyboardInterrupt

    with Execution(2) as execution, pytest.raises(KeyboardInterrupt):
        list(execution.stream(tasks(execution)))
    assert next(drawn) < 10**5


def test_thread_settings_come_back_when_the_last_execution_closes():
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    first, second = Execution().__enter__(), Execution().__enter__()
    first.__exit__()
    assert cv2.getNumThreads() == 1
    second.__exit__()
    assert cv2.getNumThreads() == 3
    cv2.setNumThreads(before)


def test_worker_processes_open_no_socket_and_end_with_a_killed_run(tmp_path):
    """The script has no main guard, as a user's need not."""
    (script := tmp_path / "run.py").write_text(
        "import os, time\n"
        "from imgfeat.pipelines.scheduling import WorkerProcesses, task\n"
        "with WorkerProcesses(1, None) as processes:\n"
        "    print(*processes.stream([task(os.getpid)]), flush=True)\n"
        "    time.sleep(120)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        try:
            assert psutil.Process(int(parent.stdout.readline())).net_connections() == []
        finally:
            parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # the worker holds this pipe open too


def test_a_worker_with_another_release_is_refused(monkeypatch):
    call = task(abs, -1)
    monkeypatch.setattr(scheduling, "__version__", "9.9")
    with Execution(1) as execution, pytest.raises(ImgfeatError, match=r"worker has imgfeat 9\.9"):
        execution.compute(call)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(scheduling, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ImgfeatError, match=address), Execution(scheduler=address):
            pass


@pytest.fixture(scope="module")
def cluster():
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=loopback,
        worker_dashboard_address=None,
    ) as started:
        processes = [psutil.Process(), *psutil.Process().children()]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        yield started


def killing_a_worker(cluster, killed, *, after):
    cluster.wait_for_workers(2)

    def progress(done, total):
        if done >= after and not killed:
            killed.append(cluster.workers[0].pid)
            os.kill(killed[0], signal.SIGKILL)

    return progress


@pytest.mark.parametrize("kills", [False, True])
def test_a_cluster_gives_the_local_files(cluster, tmp_path, kills):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(60)], (40, 40))
    (images / "broken.png").write_text("no picture")
    killed = []
    progress = killing_a_worker(cluster, killed, after=5) if kills else None
    address = cluster.scheduler_address
    segment(linear_model(), images, tmp_path / "local", overlay=True)
    segment(
        linear_model(), images, tmp_path / "far", overlay=True, scheduler=address, progress=progress
    )
    assert len(killed) == kills
    assert contents(tmp_path / "far") == contents(tmp_path / "local")


def test_the_tiles_of_a_large_image_survive_a_killed_worker(cluster, tmp_path, monkeypatch):
    tifffile.imwrite(image := tmp_path / "a.tif", scene(0, (300, 300))[0], tile=(64, 64))
    monkeypatch.setattr(SegmentJob, "most_pixels_in_a_task", 0)
    options, killed = {"tile": 40, "min_area": 20, "objects": True}, []
    progress = killing_a_worker(cluster, killed, after=10)
    address = cluster.scheduler_address
    segment(linear_model(), image, tmp_path / "local", **options)
    segment(
        linear_model(), image, tmp_path / "far", scheduler=address, progress=progress, **options
    )
    assert killed
    assert contents(tmp_path / "far") == contents(tmp_path / "local")


def test_a_cluster_gives_the_local_features(cluster, tmp_path):
    images = save_scenes(tmp_path / "in", ["a.png"])
    for out, address in (("local", None), ("far", cluster.scheduler_address)):
        write_features(images, tmp_path / out, bank="thesis", tile=40, scheduler=address)
    local, far = (
        tifffile.imread(tmp_path / out / "features/a.ome.tif") for out in ("local", "far")
    )
    assert np.array_equal(local, far)
