#include "launcher/watch/job_view.hpp"

#include <algorithm>
#include <filesystem>

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;
using Seconds = std::chrono::duration<double>;

constexpr int kLongWaitPercent = 50;
constexpr Seconds kLongSilence{30};

const char* state_of(const ProcessView& worker, const JobView& job, bool was_asked) {
  if (worker.exit.is_known()) return worker.exit.signal.empty() ? "exited" : "killed";
  if (job.is_over() || (!was_asked && !job.is_out_of_reach())) return "unknown";
  if (!worker.pid) return "starting";
  if (!worker.reading) return was_asked ? "unreachable" : "running";
  const char letter = worker.reading->use.state;
  return letter == 'T' || letter == 't' ? "suspended" : letter == 'D' ? "blocked" : "running";
}

std::optional<Seconds> silence_of(const ProcessView& worker, const fs::path& folder) {
  std::optional<Seconds> silence;
  for (const std::string& log : {worker.output_log, worker.error_log}) {
    std::error_code error;
    const fs::file_time_type written = fs::last_write_time(folder / log, error);
    if (error || fs::is_empty(folder / log, error)) continue;
    const Seconds age = std::max<Seconds>(fs::file_time_type::clock::now() - written, {});
    silence = std::min(age, silence.value_or(age));
  }
  return silence;
}

// The greater of two middle values.
template <class T>
T median(std::vector<T> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Speed is judged against the other workers alone: nothing tells what is normal for a program.
void mark_stragglers(std::vector<ProcessView>& workers) {
  std::vector<ProcessView*> running;
  std::vector<int> waits;
  std::vector<Seconds> silences;
  for (ProcessView& worker : workers) {
    if (worker.state == "suspended") worker.straggles = "a signal or a debugger holds it";
    if (worker.state == "unreachable") worker.straggles = "its host does not answer";
    if (!worker.rank || (worker.state != "running" && worker.state != "blocked")) continue;
    running.push_back(&worker);
    waits.push_back(worker.reading ? worker.reading->use.operation_percent : 0);
    silences.push_back(worker.silence.value_or(Seconds::max()));
  }
  if (running.empty()) return;
  const int usual_wait = median(waits);
  const Seconds usual_silence = median(silences);
  for (std::size_t i = 0; i < running.size(); ++i) {
    if (usual_wait >= kLongWaitPercent && waits[i] < usual_wait / 4) {
      running[i]->straggles = "the others wait for it";
    } else if (running[i]->silence && silences[i] > kLongSilence &&
               silences[i] / 10 > usual_silence) {
      running[i]->straggles = "the others still print";
    }
  }
}

}  // namespace

void observe(JobView& job, const std::optional<Readings>& readings) {
  job.processes.clear();
  for (const JobStatus::Host& host : job.hosts) {
    for (const JobStatus::Process& worker : host.workers)
      job.processes.push_back({worker, host.name});
  }
  if (job.controller) job.processes.push_back({*job.controller, job.launcher_host});
  for (int index = 0; index < std::ssize(job.processes); ++index) {
    ProcessView& worker = job.processes[index];
    if (readings && readings->by_process.contains(index) && !worker.exit.is_known()) {
      worker.reading = readings->by_process.at(index);
    }
    worker.state = state_of(worker, job, readings.has_value());
    worker.silence = silence_of(worker, job.folder);
  }
  mark_stragglers(job.processes);
}

}  // namespace platoon::launcher::watch
