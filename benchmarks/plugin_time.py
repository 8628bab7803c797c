#!/usr/bin/env python3
"""Whether `headrace bench` reports a plug-in that takes a known time to within 2%.

    benchmarks/plugin_time.py [HEADRACE [DEVICE]]

Each job of the reference plug-ins' `nop` takes `job_ns` by the plug-in's own clock: the GPU's, in
a kernel. bench sees only the counts.
"""

import json
import subprocess
import sys

TOLERANCE = 0.02
JOB_TIMES_NS = (10_000, 1_000_000, 100_000_000)


def reported_ns(headrace: str, device: str, job_ns: int) -> list[float]:
    plugin = device.partition(":")[0]
    command = [headrace, "bench", "--pipeline-steps", f"{plugin}::nop", "--device", device]
    command += ["-a", f"{plugin}.job_ns={job_ns}", "--run-limit-seconds", "1", "--repeats", "3"]
    done = subprocess.run([*command, "--json", "-"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    (result,) = json.loads(done.stdout)["results"]
    return [1e9 / repeat["ops_per_second"] for repeat in result["repeats"]]


def main(headrace: str = "build/release/bin/headrace", device: str = "cpu") -> int:
    worst = 0.0
    print(f"{'job_ns':>12}  error of each 1 s run on {device}")
    for job_ns in JOB_TIMES_NS:
        errors = [time / job_ns - 1 for time in reported_ns(headrace, device, job_ns)]
        print(f"{job_ns:>12}  " + "  ".join(f"{error:+.3%}" for error in errors))
        worst = max(worst, *map(abs, errors))
    print(f"worst {worst:.3%}; allowed {TOLERANCE:.0%}")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
