#include "launcher/watch/job_view.hpp"

#include <algorithm>
#include <filesystem>

#include "launcher/disk_thread.hpp"

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;
using Seconds = std::chrono::duration<double>;

constexpr int kLongWaitPercent = 50;
// The table does without the ages of the logs if their disk takes longer than this over one.
constexpr std::chrono::seconds kLogAgeTimeout{1};

const char* state_of(const ProcessView& worker, const JobView& job, bool was_asked) {
  if (worker.exit.is_known()) return worker.exit.signal.empty() ? "exited" : "killed";
  if (job.is_over() || (!was_asked && !job.is_out_of_reach())) return "unknown";
  if (!worker.pid) return "starting";
  if (!worker.reading) return was_asked ? "unreachable" : "running";
  const char letter = worker.reading->use.state;
  return letter == 'T' || letter == 't' ? "suspended" : letter == 'D' ? "blocked" : "running";
}

std::optional<Seconds> silence_of(const JobStatus::Process& worker, const fs::path& folder) {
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

// Platoon's own library tells its waits more exactly than the stacks do.
void take_profile(ProcessView& worker, const WaitProfile& profile) {
  worker.profile = profile;
  if (!worker.reading || worker.reading->use.operation_percent * 2 >= profile.wait_percent) return;
  worker.reading->use.operation = profile.operation;
  worker.reading->use.operation_percent = profile.wait_percent;
}

// The greater of two middle values.
template <class T>
T median(std::vector<T> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Speed is judged against the other workers alone: nothing tells what is normal for a program.
void mark_stragglers(std::vector<ProcessView>& workers, const Waits& sampled) {
  std::vector<ProcessView*> running;
  std::vector<int> waits;
  for (ProcessView& worker : workers) {
    if (worker.state == "suspended") worker.straggles = "a signal or a debugger holds it";
    if (worker.state == "unreachable") worker.straggles = "its host does not answer";
    if (!worker.rank || (worker.state != "running" && worker.state != "blocked")) continue;
    // Of a rank whose stacks could not be read, nothing says that it does not wait.
    const bool is_known = sampled.by_rank.empty() || sampled.by_rank.contains(*worker.rank) ||
                          (worker.reading && worker.reading->use.collectives > 0);
    if (!is_known) continue;
    running.push_back(&worker);
    waits.push_back(worker.reading ? worker.reading->use.operation_percent : 0);
  }
  if (running.empty()) return;
  const int usual_wait = median(waits);
  if (usual_wait < kLongWaitPercent) return;
  for (std::size_t i = 0; i < running.size(); ++i) {
    // On GPUs every rank may seem to wait, and only NCCL's counts tell for whom.
    if (waits[i] < usual_wait / 4 || running[i]->profile.lags)
      running[i]->straggles = "the others wait for it";
  }
}

}  // namespace

void observe(JobView& job, const std::optional<Readings>& readings, const Waits& waits) {
  job.processes.clear();
  for (const JobStatus::Host& host : job.hosts) {
    for (const JobStatus::Process& worker : host.workers)
      job.processes.push_back({worker, host.name});
  }
  if (job.controller) job.processes.push_back({*job.controller, job.launcher_host});
  static DiskThread disk;
  for (int index = 0; index < std::ssize(job.processes); ++index) {
    ProcessView& worker = job.processes[index];
    if (readings && readings->by_process.contains(index) && !worker.exit.is_known()) {
      worker.reading = readings->by_process.at(index);
    }
    if (worker.reading && worker.rank && waits.by_rank.contains(*worker.rank))
      take_profile(worker, waits.by_rank.at(*worker.rank));
    worker.state = state_of(worker, job, readings.has_value());
    const auto read_age = [process = JobStatus::Process(worker), folder = job.folder] {
      return silence_of(process, folder);
    };
    worker.silence = disk.ask(kLogAgeTimeout, read_age).value_or(std::nullopt);
  }
  mark_stragglers(job.processes, waits);
}

}  // namespace platoon::launcher::watch
