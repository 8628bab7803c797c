"""`bench`: its steps, modes, sweeps and reports."""

import contextlib
import csv
import gzip
import os
import random
import re
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import Background, need, run, wait_until

CORES = sorted(os.sched_getaffinity(0))
FORMATS = ("deflate", "zlib", "gzip", "lz4", "lz4_stream", "lz4_frame", "zstd")
TEXT = b" ".join(random.Random(1).choices([b"weir", b"sluice", b"race", b"wheel"], k=30000))


def bench(steps, line="", *more, size=4096, jobs=40):
    """A short run, whose pool is small enough to be passed through several times."""
    arguments = ["--pipeline-steps", steps, *line.split(), *more]
    for flag, value in {
        "--uniform-job-size": size,
        "--run-limit-jobs": jobs,
        "--data-provider-job-count": 16,
        "--warm-up-jobs": 3,
    }.items():
        if value is not None and flag not in arguments:
            arguments += [flag, value]
    return run("bench", *arguments, "--json", "-")


def verified(done):
    result = done.succeeded().result
    assert result["verified"] is True
    return result


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def check_sizes_and_faults(steps, line, bytes_in, bytes_out):
    result = verified(bench(steps, line))
    assert (result["jobs"], result["job_bytes"]) == (40, bytes_in)
    assert result["output_bytes"] == 40 * bytes_out
    done = bench(steps, line, "--fault", "corrupt").failed(3, "not verified", steps.split(",")[0])
    assert done.result["verified"] is False


@pytest.mark.parametrize(
    ("steps", "line", "bytes_in", "bytes_out"),
    [
        ("sha", "-a sha.algorithm=sha1", 4096, 20),
        ("sha", "--gather-value 7", 4096, 32),
        ("sha", "-a doca_sha.algorithm=sha512", 4096, 64),
        ("aes_gcm::encrypt", "--gather-value 3 --scatter-value 5", 4096, 4112),
        ("aes_gcm::encrypt", "-a aes_gcm.key_size=128 -a aes_gcm.tag-size=12", 4096, 4108),
        ("aes_gcm::decrypt", "-a aes_gcm.aad_size=33 --scatter-value 2", 4112, 4096),
        ("ec::create", "", 4096, 2048),
        ("ec::create", "-a ec.matrix_type=vandermonde -a ec.data_block_count=16", 4096, 512),
        ("ec::recover", "-a ec.redundancy_block_count=6", 4096, 4096),
        ("ec::recover", "-a ec.lost_block_count=1 -a ec.matrix_type=vandermonde", 4096, 1024),
        ("ec::update", "-a ec.redundancy_block_count=3", 4096, 6144),
        ("aes_gcm::encrypt,dma,aes_gcm::decrypt,sha", "", 4096, 32),
        (
            "compress::compress,aes_gcm::encrypt,aes_gcm::decrypt,compress::decompress",
            "",
            4096,
            4096,
        ),
    ],
)
def test_task_steps(steps, line, bytes_in, bytes_out):
    check_sizes_and_faults(steps, line, bytes_in, bytes_out)


@pytest.mark.parametrize(
    ("steps", "line", "bytes_in", "bytes_out"),
    [
        ("dma", "--gather-value 3 --scatter-value 4", 4096, 4096),
        ("dma", "-a dma.source=device -a dma.destination=host", 4096, 4096),
        ("fft", "-a fft.length=100", 4096, 4800),
        ("dma,fft", "--uniform-job-size 16K", 16384, 16384),
        ("gemm", "--uniform-job-size 6000", 6000, 8192),
        ("gemm_fp16", "", 4096, 4096),
    ],
)
def test_steps_that_a_gpu_runs(device, steps, line, bytes_in, bytes_out):
    check_sizes_and_faults(steps, f"{line} --device {device}", bytes_in, bytes_out)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_both_ways(name):
    line = f"-a compress.algorithm={name} --data-provider compressible-data -a compress.level=1"
    line += " -a compress.algorithm.has_block_checksum=true --data-provider-job-count 2"
    line += " -a compress.algorithm.are_blocks_independent=false"
    packed = verified(bench("compress::compress", line, size=70000, jobs=2))
    unpacked = verified(bench("compress::decompress", line, size=70000, jobs=2))
    assert packed["bytes"] == unpacked["output_bytes"] == 2 * 70000
    assert packed["output_bytes"] == unpacked["bytes"] < 0.7 * 2 * 70000
    bench("compress::compress", line, "--fault", "corrupt", jobs=2).failed(3, "not verified")


def packed_by(*command):
    need(command[0])
    return subprocess.run(command, input=TEXT, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("deflate", lambda: zlib.compress(TEXT)[2:-4]),
        ("gzip", lambda: gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:])),
        ("lz4_frame", lambda: packed_by("lz4", "-B4", "-BD")),
        ("lz4_stream", lambda: packed_by("lz4", "-B4", "--no-frame-crc")[7:]),
        ("zstd", lambda: packed_by("zstd")),
    ],
)
def test_files_that_other_programs_compressed(name, pack):
    line = f"-a compress.algorithm={name} --data-provider file --data-provider-input-file in"
    Path("in").write_bytes(pack())
    result = verified(bench("compress::decompress", line, size=None, jobs=2))
    assert (result["bytes"], result["output_bytes"]) == (2 * len(pack()), 2 * len(TEXT))
    Path("in").write_bytes(pack()[:-9])
    bench("compress::decompress", line, size=None).failed(2, "'in'", f"not whole {name}")


def test_a_plain_file_is_compressed_and_encrypted_for_the_user():
    Path("in").write_bytes(TEXT)
    line = "--data-provider file --data-provider-input-file in -a compress.plain_files=true"
    done = bench("aes_gcm::decrypt,compress::decompress", line)
    result = verified(done)
    assert result["bytes"] * 3 < result["output_bytes"] == 40 * 4096
    assert f"holds {len(TEXT) // 4096} jobs" in done.warnings[0]


@pytest.mark.parametrize("steps", ["gemm_fp16", "dma,gemm_fp16"])
def test_a_row_that_cannot_be_checked_is_not_called_verified(steps):
    Path("in").write_bytes(struct.pack("<2048f", *[0.5] * 2047, 1e6))
    line = "--data-provider file --data-provider-input-file in"
    done = bench(steps, line, size=None).succeeded()
    assert (done.result["verified"], done.result["unchecked_outputs"]) == (None, 16)
    assert "could not be checked" in done.warnings[0]


def test_a_file_shorter_than_a_job_is_told_of():
    Path("in").write_bytes(TEXT[:100])
    done = bench("sha", "--data-provider file --data-provider-input-file in")
    assert verified(done)["job_bytes"] == 100
    assert "only its 100 bytes" in done.warnings[0]


def test_a_file_set_and_a_limit_in_bytes():
    Path("set").mkdir()
    for name, size in {"a": 10, "b": 200}.items():
        Path("set", name).write_bytes(TEXT[:size])
    Path("set/list").write_bytes(b"set/a\r\n\nb\n")
    line = "--data-provider file-set --data-provider-input-file set/list --run-limit-bytes 4K"
    result = verified(bench("dma", line, "--warm-up-jobs", 0, size=None, jobs=None))
    assert (result["jobs"], result["bytes"]) == (40, 4200)


def test_the_figures_of_a_run():
    line = f"--core-list {CORES[0]} --threads-per-core 3 --repeats 2"
    done = bench("doca_empty,empty", line, jobs=1000)
    assert done.succeeded().envelope["sweep"] == []
    result = done.result
    assert (result["steps"], result["mode"]) == (["empty", "empty"], "throughput")
    assert result["verified"] is None
    assert [repeat["jobs"] for repeat in result["repeats"]] == [1000, 1000]
    assert result["seconds"] == pytest.approx(sum(one["seconds"] for one in result["repeats"]))
    assert result["ops_per_second"] == pytest.approx(2000 / result["seconds"])
    assert result["gbps"] == pytest.approx(2000 * 4096 * 8 / result["seconds"] / 1e9)
    one, other = (repeat["ops_per_second"] for repeat in result["repeats"])
    assert result["noise"] == pytest.approx(abs(one - other) / (one + other))
    assert result["parameters"]["threads-per-core"] == 3
    assert "latency_ns" not in result


@pytest.mark.parametrize(("mode", "samples"), [("precision-latency", 40), ("bulk-latency", 2)])
def test_latency_is_at_least_the_devices_delay(mode, samples):
    line = f"--mode {mode} --fault delay=2 --latency-bucket-range 2ms,100us --warm-up-jobs 1"
    result = verified(bench("dma", line))
    latency = result["latency_ns"]
    ordered = [latency[key] for key in ("min", "median", "p90", "p95", "p99", "p99.99", "max")]
    assert ordered == sorted(ordered)
    assert 2e6 <= latency["min"] <= latency["mean"] <= latency["max"] <= result["seconds"] * 1e9
    assert latency["clock_cost"] > 0
    assert result["repeats"][0]["latency_median_ns"] == latency["median"]
    assert sum(count for _, _, count in latency["histogram"]) == samples
    assert all(low >= 2e6 and low % 100000 == 0 for low, _, _ in latency["histogram"])


def test_bulk_latency_is_only_of_whole_batches():
    result = verified(bench("dma", "--mode bulk-latency", jobs=2))
    assert (result["jobs"], len(result["latency_ns"]["histogram"])) == (16, 1)
    line = "--mode bulk-latency --fault delay=100 --task-pool-size 1 --warm-up-jobs 0"
    line += " --data-provider-job-count 1000 --run-limit-seconds 0.01"
    bench("dma", line, jobs=None).failed(1, "no batch finished")


def test_repeating_until_the_noise_is_low():
    assert len(verified(bench("sha", "--max-noise 1"))["repeats"]) == 3
    done = bench("sha", "--max-noise 0.000001 --max-repeats 5")
    assert len(verified(done)["repeats"]) == 5
    assert "noise is still above" in done.warnings[0]


def test_a_failing_task_ends_the_run():
    line = f"--fault fail,every=30 --core-list {CORES[0]} --threads-per-core 2"
    bench("sha", line, jobs=10**12).failed(1, "sha", "device_failed")


def test_a_sweep_over_several_axes():
    line = "--sweep uniform-job-size,1K,5K,*2 --sweep doca_ec.data_block_count,2,4,+2"
    done = bench("ec::create", line, "--csv-output-file", "out.csv", size=None).succeeded()
    assert done.envelope["sweep"] == ["uniform-job-size", "ec.data_block_count"]
    points = [(size, blocks) for size in (1024, 2048, 4096) for blocks in (2, 4)]
    results = done.envelope["results"]
    for (size, blocks), result, row in zip(points, results, rows_of("out.csv"), strict=True):
        assert result["parameters"]["uniform-job-size"] == size
        assert result["output_bytes"] == 40 * 2 * size // blocks
        assert int(row["cfg.attribute.ec.data_block_count"]) == blocks
        assert int(row["cfg.data_provider.output_buffer_size"]) == 2 * size // blocks
        assert (row["cfg.core_count"], row["cfg.data_provider_job_count"]) == ("1", "16")
        assert float(row["stats.output.throughput.rate"]) == result["ops_per_second"]
        rate = result["output_bytes"] / result["seconds"]
        assert float(row["stats.output.throughput.bytes"]) == pytest.approx(rate)
        assert re.search(rf"^ +{size} +{blocks} .* yes$", done.stderr, re.MULTILINE)


def test_appending_keeps_rows_and_text_stays_text():
    name = '=1+1,"x"'
    Path(name).write_bytes(TEXT[:100])
    line = "--csv-output-file out.csv --csv-append-mode"
    bench("sha", line).succeeded()
    Path("out.csv").write_text(Path("out.csv").read_text().rstrip())
    bench(
        "dma,sha", line, "--data-provider", "file", "--data-provider-input-file", name
    ).succeeded()
    first, second = rows_of("out.csv")
    assert (first["cfg.pipeline_steps"], second["cfg.pipeline_steps"]) == ("sha", "dma,sha")
    assert second["cfg.data_provider.input_file"] == "'" + name
    bench("sha", "--csv-output-file out.csv").succeeded()
    assert len(rows_of("out.csv")) == 1


def test_a_row_that_does_not_fit_is_not_begun():
    line = "bench --pipeline-steps empty --uniform-job-size 1 --run-limit-jobs 1"
    arguments = [*line.split(), "--csv-output-file", "out.csv", "--csv-append-mode"]
    run(*arguments).succeeded()
    before = Path("out.csv").read_bytes()
    run(*arguments, file_size_limit=len(before) + 10).failed(1, "cannot append")
    assert Path("out.csv").read_bytes() == before


def test_choosing_and_separating_columns():
    line = "--sweep task-pool-size,1,2,1 --csv-output-file out.csv --csv-separate-dynamic-values"
    line += " --enable-environment-information --csv-stats cfg.mode,*pool*,env.kernel,*.verified"
    bench("sha", line).succeeded()
    assert Path("out.csv").read_text() == "cfg.task_pool_size,stats.verified\n1,true\n2,true\n"
    kernel = f"Linux {os.uname().release}"
    assert rows_of("out_static.csv") == [{"cfg.mode": "throughput", "env.kernel": kernel}]


def affinities(process):
    found = []
    for thread in os.listdir(f"/proc/{process}/task"):
        with contextlib.suppress(ProcessLookupError):
            found.append(os.sched_getaffinity(int(thread)))
    return found


def test_threads_are_pinned_and_ctrl_c_keeps_the_finished_points():
    line = "bench --pipeline-steps dma --uniform-job-size 8 --run-limit-seconds 0.05 --json -"
    line += f" --sweep task-pool-size,1,4000,1 --core-mask {1 << CORES[-1]:#x}"
    with Background(*line.split(), "--csv-output-file", "out.csv") as running:
        running.wait_for_line("2 of 4000")
        wait_until(lambda: {CORES[-1]} in affinities(running.process.pid))
        done = running.interrupt().succeeded()
    finished = [result["parameters"]["task-pool-size"] for result in done.envelope["results"]]
    assert finished == [int(row["cfg.task_pool_size"]) for row in rows_of("out.csv")]
    assert finished[:2] == [1, 2]
    assert all(result["seconds"] >= 0.05 for result in done.envelope["results"])
    assert f"{len(finished)} of 4000 points finished" in done.warnings[0]


def test_live_figures_and_ctrl_c_in_the_only_point():
    old = [Path("out.csv"), Path("out.json")]
    for path in old:
        path.write_text("old")
    line = "bench --pipeline-steps sha --uniform-job-size 64 --run-limit-seconds 1000"
    line += " --rt-stats-interval 10 --csv-output-file out.csv --json out.json"
    with Background(*line.split()) as running:
        assert running.wait_for_line("jobs/s").endswith("Gb/s")
        running.interrupt().failed(1, "interrupted", "no file is changed")
    assert [path.read_text() for path in old] == ["old", "old"]


def test_queries(device):
    steps = run("bench", "--device", device, "--query", "device-capabilities", "--json", "-")
    supported = {
        entry["step"]: entry["supported"] for entry in steps.succeeded().envelope["results"]
    }
    assert (supported["dma"], supported["sha"]) == (True, device == "cpu")
    text = run("bench", "--query", "sweep-properties").succeeded().stdout.decode()
    assert re.search(r"^  core-count +1 to", text, re.MULTILINE)
    assert re.search(r"^  compress.level +0 to 22", text, re.MULTILINE)
    assert "sha.algorithm" not in text
    assert b"sha256, sha1, sha512" in run("bench", "--help").succeeded().stdout
