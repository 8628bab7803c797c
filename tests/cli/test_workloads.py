"""--results and --mask against NumPy."""

import hashlib
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import wire
from harness import Listener, check_ledger, receive, wait_until, written

TOLERANCES = {"fft": 1e-5, "gemm": 1e-5, "gemm_fp16": 2e-3}
WEIGHTS = np.random.default_rng(1).standard_normal((1024, 1024)).astype(np.float32)


def workload_arguments(workload):
    arguments = ["--workload", workload, "--results", "results.npy", "--mask", "mask.npy"]
    if workload == "fft":
        return arguments
    np.save("weights.npy", WEIGHTS)
    return [*arguments, "--weights", "weights.npy"]


def in_windows(values, first_slot, slots):
    """(packets, n) to (windows, slots * n), with zeros before and after."""
    padded = np.pad(values, ((first_slot, -(first_slot + len(values)) % slots), (0, 0)))
    return padded.reshape(len(padded) // slots, -1)


def compute(workload, windows, length=1024, weights=WEIGHTS):
    if workload != "fft":
        windows = windows.view(np.float64)
    rows = np.pad(windows, ((0, 0), (0, -windows.shape[1] % length)))
    rows = rows.reshape(len(windows), -1, length)
    if workload != "fft":
        return rows @ weights.astype(np.float64)
    return np.fft.fft(rows) if np.iscomplexobj(rows) else np.fft.rfft(rows)


def check_results(workload, expected):
    results = np.load("results.npy")
    assert results.dtype == (np.complex64 if workload == "fft" else np.float32)
    assert results.shape == expected.shape
    assert np.linalg.norm(results - expected) <= TOLERANCES[workload] * np.linalg.norm(expected)


def write_stream(samples, indexes, lost=(), payload_bytes=1200):
    """Returns the capture, its layout, and each packet's samples, the lost ones zero."""
    random = np.random.default_rng(2)
    size = len(indexes) * payload_bytes
    floating = samples.endswith("f32le")
    content = (
        random.standard_normal(size // 4).astype("<f4").tobytes()
        if floating
        else random.bytes(size)
    )
    capture = wire.write_capture(
        wire.packet(index, content[number * payload_bytes :][:payload_bytes])
        for number, index in enumerate(indexes)
        if index not in lost
    )
    values = wire.decode(content, samples).reshape(len(indexes), -1)
    values[np.isin(indexes, list(lost))] = 0
    return capture, wire.write_layout(samples, payload_bytes), values


def check_stream_with_losses(device, workload, samples):
    # It starts and ends inside a window, and loses one whole. No window is whole rows.
    indexes, lost = range(3, 40), {5, 13, *range(21, 28), 36}
    capture, layout, values = write_stream(samples, indexes, lost)

    done = receive(
        capture, layout, "--device", device, "--window-packets", 7, *workload_arguments(workload)
    ).succeeded()

    check_ledger(done.result, placed=len(indexes) - len(lost), lost=len(lost))
    check_results(workload, compute(workload, in_windows(values, 3, 7)))
    mask = np.load("mask.npy")
    assert (mask.dtype, mask.shape) == (np.bool_, (6, 7))
    assert np.flatnonzero(mask).tolist() == sorted(set(indexes) - lost)
    assert done.result["rows_out_of_range"] == 0
    assert ("gpu_sm_percent" in done.result) == (device != "cpu")
    assert ("gpu_memory_percent" in done.result) == (device != "cpu")


@pytest.mark.parametrize("samples", ["i16be", "f32le", "ci8", "cf32le"])
@pytest.mark.parametrize("workload", TOLERANCES)
def test_stream_with_losses(device, workload, samples):
    check_stream_with_losses(device, workload, samples)


@pytest.mark.parametrize(
    "samples", ["u8", "i8", "u16be", "u16le", "i16le", "i24be", "u32le", "cu8", "ci16be", "ci16le"]
)
@pytest.mark.parametrize("workload", ["fft", "gemm_fp16"])
def test_other_sample_types(workload, samples):
    check_stream_with_losses("cpu", workload, samples)


@pytest.mark.parametrize("name", ["st2110-30-audio.pcap", "difi-500msps-loss.pcapng"])
@pytest.mark.parametrize("workload", TOLERANCES)
def test_real_capture(captures, device, workload, name):
    answers = json.loads((captures / "answers.json").read_text())
    (answer,) = (answer for answer in answers if answer["file"] == name)
    layout = captures / answer["layout"]

    done = receive(
        *(captures / name, layout, "--port", answer["port"], "--device", device),
        *("--workload-batch-bytes", "256KiB", "--output", "out", *workload_arguments(workload)),
    ).succeeded()

    content = Path("out").read_bytes()
    assert hashlib.sha256(content).hexdigest() == answer["sha256"]
    samples = tomllib.loads(layout.read_text())["payload"]["samples"]
    values = wire.decode(content, samples).reshape(answer["expected"], -1)
    first_slot = np.flatnonzero(np.load("mask.npy"))[0]
    windows = in_windows(values, first_slot, done.result["window_packets"])
    check_results(workload, compute(workload, windows))


@pytest.mark.parametrize(("samples", "length"), [("i16le", 375), ("ci16le", 4096)])
def test_fft_length(device, samples, length):
    capture, layout, values = write_stream(samples, range(32))
    receive(
        *(capture, layout, "--device", device, "--window-packets", 16, "--fft-length", length),
        *workload_arguments("fft"),
    ).succeeded()
    check_results("fft", compute("fft", in_windows(values, 0, 16), length))


def test_a_batch_smaller_than_a_packet(device):
    capture, layout, values = write_stream("f32le", range(5), payload_bytes=16384)
    receive(
        *(capture, layout, "--device", device, "--workload-batch-bytes", "4K"),
        *workload_arguments("fft"),
    ).succeeded()
    check_results("fft", compute("fft", values))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_weights_in_every_form(dtype, order):
    capture, layout, values = write_stream("i8", range(4))
    weights = WEIGHTS.astype(dtype, order=order)
    np.save("weights.npy", weights)
    receive(
        *(capture, layout, "--window-packets", 4, "--workload", "gemm"),
        *("--weights", "weights.npy", "--results", "results.npy"),
    ).succeeded()
    check_results("gemm", compute("gemm", in_windows(values, 0, 4), weights=weights))


def test_floats_beyond_fp16_are_reported(device):
    rows = np.ones((4, 1024), "<f4")
    rows[2, 100] = 1e6
    capture = wire.write_capture(wire.packet(n, row.tobytes()) for n, row in enumerate(rows))
    done = receive(
        *(capture, wire.write_layout("f32le", 4096), "--device", device),
        *("--window-packets", 4, "--workload", "gemm_fp16"),
    ).succeeded()
    assert done.result["rows_out_of_range"] == 1
    assert any("--workload gemm" in warning for warning in done.envelope["warnings"])


@pytest.mark.parametrize("workload", ["fft", "gemm"])
def test_a_window_flushed_on_idle_is_written_once(device, layout, workload):
    out = Path("out")
    bursts = [range(0, 25), [25, 26], [28, 29, 30], range(31, 45)]
    with Listener(
        *(layout, "--device", device, "--window-packets", 20, "--idle-ms", 10, "--json", "-"),
        *("--output", out, *workload_arguments(workload)),
    ) as listener:
        for burst in bursts:
            wire.send_packets(listener.port, map(wire.packet, burst))
            size = (burst[-1] + 1) * wire.PAYLOAD_BYTES
            wait_until(lambda size=size: len(written(out)) == size)
        done = listener.interrupt().succeeded()

    check_ledger(done.result, placed=44, lost=1)
    assert done.result["windows"] == 3
    content = wire.payloads(range(45), lost={27})
    assert out.read_bytes() == content
    mask = np.load("mask.npy")
    assert mask.shape == (3, 20)
    assert mask.view(np.uint8).ravel().tolist() == [n < 45 and n != 27 for n in range(60)]
    values = wire.decode(content, "u8").reshape(45, -1)
    check_results(workload, compute(workload, in_windows(values, 0, 20)))
