"""New versions, policies, labels and changes of configuration, while the server runs."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

from tests.serving.support import (
    Server,
    config_file,
    official_models,
    predict_request,
    reload,
    save_adder,
    save_looper,
    until,
)

pytestmark = pytest.mark.slow

QUICKLY = "--file_system_poll_wait_seconds=0.05"


def added(server, route="m"):
    return server.ask(f"{route}:predict", {"inputs": [0]}, None).get("outputs", [None])[0]


def test_a_half_copied_or_broken_version_never_displaces_a_good_one(tmp_path):
    base, second = tmp_path / "m", save_adder(tmp_path / "second", 2)
    (base / "1").mkdir(parents=True)
    shutil.copy(second / "saved_model.pb", base / "1")
    with Server(f"--model_base_path={base}", "--model_name=m", QUICKLY) as server:
        server.refusal("/health/ready", None, 503)
        server.refusal("m:predict", {"inputs": [0]}, 404)
        (base / "1").rename(base / "temp-1")
        until(lambda: "has no numbered version yet" in server.log)
        save_adder(base / "1", 1)
        until(lambda: added(server) == 1)
        server.ask("/health/ready")

        shutil.copytree(second, base / "2", ignore=shutil.ignore_patterns("*.data-*"))
        until(lambda: server.states("m") == {2: "END", 1: "AVAILABLE"})
        status = server.ask("m/versions/2")["model_version_status"][0]["status"]
        assert status["error_code"] == "NOT_FOUND" and str(tmp_path) not in status["error_message"]
        assert added(server) == 1
        shutil.copytree(second, base / "2", dirs_exist_ok=True)
        until(lambda: server.states("m") == {2: "AVAILABLE", 1: "END"})
        assert added(server) == 2

        shutil.copytree(official_models() / "badly_warmed/1", base / "3")
        until(lambda: "warm-up request 1 failed" in server.log)
        assert added(server) == 2
        shutil.rmtree(base / "2")  # which rolls back
        until(lambda: added(server) == 1)
        shutil.rmtree(base / "1")  # which leaves only the broken one
        shutil.copytree(official_models() / "badly_warmed/1", base / "4")
        until(lambda: "version 4 cannot be loaded" in server.log)
        assert added(server) == 1
        shutil.rmtree(base)
        until(lambda: "cannot read" in server.log)
        assert added(server) == 1


def test_a_model_that_is_saved_again_in_place_is_taken_up(tmp_path):
    with Server(save_adder(tmp_path / "m", 1), QUICKLY) as server:
        assert added(server) == added(server, "default") == 1
        shutil.rmtree(tmp_path / "m")
        save_adder(tmp_path / "m", 5)
        until(lambda: added(server) == 5)


def test_an_old_version_answers_its_last_request(tmp_path):
    save_looper(tmp_path / "m/1")
    with Server(tmp_path / "m", QUICKLY, "--timeout=200") as server, ThreadPoolExecutor(1) as pool:
        for number in range(2, 12):  # with a longer count, until one outlasts the swap
            count = 50_000 * 2**number
            slow = pool.submit(server.ask, f"m/versions/{number - 1}:predict", {"inputs": count})
            save_looper(tmp_path / f"m/{number}")
            until(lambda: server.states("m").get(number) == "AVAILABLE")  # noqa: B023
            has_outlasted = not slow.done()
            assert slow.result() == {"outputs": count}
            if has_outlasted:
                break
        assert has_outlasted


def resident_megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def test_no_request_fails_over_100_swaps_and_memory_stays(tmp_path):
    sources = [save_adder(tmp_path / f"adds-{amount}", amount, 1_000_000) for amount in (0, 1)]
    config = tmp_path / "models.config"
    for number in range(101):
        (tmp_path / "m").mkdir(exist_ok=True)
        (tmp_path / f"m/{number}").symlink_to(sources[number % 2])
    config_file(config, m=(tmp_path / "m", "model_version_policy { specific { versions: 0 } }"))
    stop, sizes = threading.Event(), []

    def over_rest():
        seen = set()
        while not stop.wait(0.002):
            seen.add(server.ask("m:predict", {"inputs": [0]})["outputs"][0])
        assert seen == {0, 1}

    def over_grpc():
        while not stop.wait(0.002):
            answer = server.rpc("Predict", predict_request("m", x=np.zeros(1, "f")))
            assert answer.outputs["y"].float_val == [answer.model_spec.version.value % 2]

    with Server(f"--model_config_file={config}") as server, ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(each) for each in (over_rest, over_rest, over_grpc)]
        try:
            for number in range(1, 101):
                reload(server, m=(tmp_path / "m", [number]))
                sizes.append(resident_megabytes(server.process))
        finally:
            stop.set()
        for each in clients:
            each.result()
    assert min(sizes[-10:]) - max(sizes[10:30]) < 20  # the weights of those swaps are 280 MB


def test_policies_and_labels_from_a_polled_file(tmp_path):
    base, config = tmp_path / "m", tmp_path / "models.config"
    for number in (1, 2, 3):
        save_adder(base / f"{number:03}", number)

    def available():
        return {number for number, state in server.states("m").items() if state == "AVAILABLE"}

    def label(number):
        return f'version_labels {{ key: "stable" value: {number} }}'

    config_file(config, m=(base, "model_version_policy { all {} }" + label(1)))
    flags = f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=0.05"
    with Server(*flags) as server:
        assert (available(), added(server), added(server, "m/labels/stable")) == ({1, 2, 3}, 3, 1)
        config_file(
            config, m=(base, "model_version_policy { latest { num_versions: 2 } }" + label(2))
        )
        until(lambda: available() == {2, 3})
        assert added(server, "m/labels/stable") == 2
        config_file(config, m=(base, label(9)))
        until(lambda: "is for version 9" in server.log)
        assert added(server, "m/labels/stable") == 2  # it stays until its new version is there
        config.write_text("model_config_list {")
        until(lambda: "Keeping the present models" in server.log)
        assert added(server) == 3
        config_file(config, other=base)
        until(lambda: added(server) is None and added(server, "other") == 3)


def test_a_client_may_name_only_paths_under_those_given(tmp_path):
    base, allowed, outside = (
        save_adder(tmp_path / f"{x}/1", 1).parent for x in ("m", "root/a", "m2")
    )
    (tmp_path / "root/link").symlink_to(outside)
    with Server(base, "--model-root", tmp_path / "root") as server:
        for path in (outside, base / "../m2", tmp_path / "root/link", "https://127.0.0.1:1/m"):
            with pytest.raises(grpc.RpcError) as caught:
                reload(server, m=(path, ()))
            assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED
        with pytest.raises(grpc.RpcError, match="no version 5") as caught:
            reload(server, m=(base, [5]))
        assert str(tmp_path) not in caught.value.details() and added(server) == 1
        with pytest.raises(grpc.RpcError, match="cannot read"):
            reload(server, m=(base, ()), mistyped=(tmp_path / "root/b", ()))
        server.ask("/health/ready")
        reload(server, {"stable": 1}, m=(base, ()), a=(allowed, ()))
        assert added(server, "a/labels/stable") == 1
