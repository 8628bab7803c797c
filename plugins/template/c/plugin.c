/* A plug-in for `headrace bench`. Put your own work in place of do_job(). */
#include <headrace/plugin.h>
#include <stddef.h>
#include <string.h>

enum { option_rounds };

static uint32_t do_job(const uint8_t* data, uint64_t bytes) {
  uint32_t total = 0;
  for (uint64_t index = 0; index < bytes; ++index) total += data[index];
  return total;
}

/* Runs once, before the blocks start. What it puts in `*state` is given to the other calls. */
static headrace_error init(const headrace_launch* launch, void** state) {
  (void)state;
  if (launch->job_bytes > launch->buffer_bytes) return "a job does not fit plugin.buffer_bytes";
  memset(launch->buffer, 1, launch->buffer_bytes);
  return NULL;
}

/* Runs on one thread for each block, until it is told to stop. */
static headrace_error sum(void* state, const headrace_launch* launch) {
  headrace_stats* const stats = headrace_stats_of(launch, launch->block);
  const uint64_t rounds = headrace_value_of(launch, option_rounds)->number;
  const uint64_t bytes = launch->job_bytes;
  const uint64_t places = launch->buffer_bytes / bytes;
  const uint8_t* const buffer = launch->buffer;
  uint64_t jobs = 0;
  (void)state;
  while (!headrace_should_stop(launch)) {
    for (uint64_t round = 0; round < rounds; ++round) {
      /* Check the result, or the compiler may leave out the work. */
      const uint8_t* const data = buffer + (jobs * rounds + round) % places * bytes;
      if (do_job(data, bytes) != (uint32_t)bytes) return "a sum is wrong";
    }
    ++jobs;
    headrace_set_totals(stats, jobs, jobs * rounds * bytes);
  }
  return NULL;
}

static const headrace_workload workloads[] = {
    {HEADRACE_HEADER(headrace_workload), .name = "sum", .help = "Adds up bytes", .start = sum},
};

static const headrace_option options[] = {
    [option_rounds] = {HEADRACE_HEADER(headrace_option), .name = "rounds", .help = "Sums in a job",
                       .default_number = 1, .least = 1, .most = 1000},
};

static const headrace_plugin table = {
    HEADRACE_HEADER(headrace_plugin),
    .device = HEADRACE_DEVICE_CPU,
    .workloads = workloads,
    .workload_count = sizeof workloads / sizeof workloads[0],
    .workload_stride = sizeof workloads[0],
    .options = options,
    .option_count = sizeof options / sizeof options[0],
    .option_stride = sizeof options[0],
    .help = "The workloads of @NAME@",
    .release = "0.1",
    .init = init,
};

const headrace_plugin* headrace_plugin_entry(uint32_t host_version) {
  (void)host_version;
  return &table;
}
