"""Real captures against answers that other decoders gave."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from harness import CAPTURES, receive

ANSWERS_FILE = CAPTURES / "answers.json"
ANSWERS = json.loads(ANSWERS_FILE.read_text()) if ANSWERS_FILE.exists() else [{"file": "none"}]
KEYS = ("received", "filtered", "malformed", "placed", "duplicate", "lost", "expected")


@pytest.mark.parametrize(
    ("device", "window_packets"),
    [("cpu", None), ("cpu", 1), ("cpu", 7), ("cpu", 1000), ("cuda:0", None), ("cuda:0", 7)],
    indirect=["device"],
)
@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["file"])
def test_ledger_and_bytes(captures, answer, device, window_packets):
    arguments = ["--device", device, "--output", "out", "--mask", "mask.npy"]
    if answer["port"]:
        arguments += ["--port", answer["port"]]
    if window_packets:
        arguments += ["--window-packets", window_packets]

    done = receive(captures / answer["file"], captures / answer["layout"], *arguments).succeeded()

    result = done.result
    assert {key: result[key] for key in KEYS} == {key: answer[key] for key in KEYS}
    assert result["late"] == result["stray"] == result["restarts"] == 0
    assert hashlib.sha256(Path("out").read_bytes()).hexdigest() == answer["sha256"]
    assert done.envelope["device"]["name"] == device
    mask = np.load("mask.npy")
    assert mask.shape == (result["windows"], window_packets or result["window_packets"])
    filled = np.flatnonzero(mask)
    assert (len(filled), filled[-1] - filled[0] + 1) == (answer["placed"], answer["expected"])
