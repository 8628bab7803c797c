"""Builds small plug-ins for the tests."""

import subprocess
from pathlib import Path

from harness import BINARY, TIMEOUT_SECONDS, need

# A build tree, a bundle and an installation are laid out alike.
PREFIX = BINARY.parent.parent
INCLUDE = PREFIX / "include"
INSTALLED = PREFIX / "lib/headrace/plugins"

SOURCE = """
#include <headrace/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STATS headrace_stats_of(launch, launch->block)
#define COUNT headrace_set_totals(STATS, 1, 1)
#define WAIT while (!headrace_should_stop(launch)) usleep(1000)
#define HANG for (;;) pause()
%(before)s
static headrace_error start(void* state, const headrace_launch* launch) { %(start)s; return NULL; }
static headrace_error init(const headrace_launch* launch, void** state) { %(init)s; return NULL; }
static headrace_error synchronize(void* state) { %(synchronize)s; return NULL; }
static void teardown(void* state) { %(teardown)s; }
static headrace_workload workload = {
    HEADRACE_HEADER(headrace_workload), .name = "work", .flags = %(flags)s, .start = start};
static headrace_plugin table = {
    HEADRACE_HEADER(headrace_plugin), .workloads = &workload, .workload_count = 1,
    .workload_stride = sizeof workload, .init = init, .synchronize = synchronize,
    .teardown = teardown};
const headrace_plugin* %(entry_name)s(uint32_t version) { %(entry)s; return &table; }
"""
PARTS = dict.fromkeys(("before", "init", "synchronize", "teardown", "entry"), "")
PARTS |= {"start": "COUNT; WAIT", "flags": "0", "entry_name": "headrace_plugin_entry"}


def call(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_library(path, source, *flags):
    need("cc")
    path = Path(path).absolute()
    path.parent.mkdir(exist_ok=True)
    call("cc", "-shared", "-fPIC", f"-I{INCLUDE}", "-o", path, "-xc", "-", *flags, input=source)
    return path


def build(path="mine.so", *link, **parts):
    """A plug-in with the workload `work`, which is sound unless `parts` of SOURCE are replaced."""
    return compile_library(path, SOURCE % (PARTS | parts), *link)


def consume(count="1, packet->bytes", checksum="0"):
    """The `start` of a workload that receives, and adds `count` to its totals for each packet."""
    return f"""
        const headrace_ring* ring = headrace_rx_ring(launch, 0);
        for (uint64_t position = 0; !headrace_should_stop(launch); usleep(100)) {{
          for (uint32_t left = headrace_ring_readable(ring, position); left != 0; --left) {{
            const headrace_packet* packet = headrace_ring_packet(ring, position);
            const uint64_t add[] = {{{count}}};
            headrace_set_totals(STATS, STATS->jobs + add[0], STATS->bytes + add[1]);
            STATS->checksum += {checksum};
            headrace_ring_release(ring, ++position);
          }}
        }}"""
