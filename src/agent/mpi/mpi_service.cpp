#include "agent/mpi/mpi_service.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "agent/mpi/detection.hpp"
#include "agent/processes/process_tree.hpp"
#include "base/library_settings.hpp"

namespace platoon::agent {
namespace {

// Programs load their libraries early, so the checks grow rarer with the job's age.
constexpr Clock::duration kFirstCheck = std::chrono::milliseconds(100);
constexpr int kAgePerInterval = 2;

Environment settings_of(const SpawnRequest& worker) {
  Environment settings = worker.environment;
  settings.merge(file_settings_of(worker));
  return settings;
}

// Puts Open MPI's shared memory in the server's folder, which the agent removes.
Environment backing_defaults(const std::string& folder, const Environment& configured) {
  Environment defaults;
  // Open MPI 5 takes "vader" as an alias of "sm".
  if (!configured.contains("OMPI_MCA_btl_sm_backing_directory")) {
    defaults["OMPI_MCA_btl_vader_backing_directory"] = folder;
  }
  defaults["OMPI_MCA_osc_sm_backing_directory"] = folder;
  std::erase_if(defaults, [&](const auto& setting) { return configured.contains(setting.first); });
  return defaults;
}

}  // namespace

MpiService::MpiService(EventLoop& loop, Children& children, const std::map<int, pid_t>& workers,
                       Clock::duration timeout, Handlers handlers)
    : loop_(loop),
      children_(children),
      workers_(workers),
      timeout_(timeout),
      handlers_(std::move(handlers)) {}

void MpiService::open(const link::MpiSetup& setup, const SpawnRequest& worker,
                      Callback start_workers) {
  if (setup.watches) watch(Clock::now());
  if (!setup.serves_pmi && setup.pmix_server.empty()) return start_workers();
  const Environment configured = settings_of(worker);
  if (!setup.ucx_interface.empty()) {
    defaults_ = ucx_network_defaults(setup.ucx_interface,
                                     std::chrono::milliseconds(setup.host_timeout_ms), configured);
  }
  if (setup.serves_pmi) pmi_.emplace(loop_, setup.layout, handlers_.report);
  if (setup.pmix_server.empty()) return start_workers();
  start_workers_ = std::move(start_workers);
  const auto on_ready = [this, configured](std::vector<Environment> variables) {
    defaults_.merge(backing_defaults(pmix_->folder(), configured));
    pmix_variables_ = std::move(variables);
    start_workers_late();
  };
  try {
    pmix_.emplace(
        loop_, children_, worker, setup, timeout_,
        PmixProcess::Handlers{on_ready, handlers_.report,
                              [this](int rank, const std::string& text) { print_for(rank, text); },
                              [this](const std::string& why) { pmix_ended(why); }});
  } catch (const std::system_error& error) {
    pmix_ended(std::string("cannot start the PMIx server: ") + error.what());
  }
}

void MpiService::pmix_ended(const std::string& why) {
  if (!pmi_ || !start_workers_) return handlers_.on_fault(why);
  handlers_.report({link::PmixMissing{why}});
  start_workers_late();
}

// Writes to the rank's standard error. The write must not block: this agent is the pipe's reader.
void MpiService::print_for(int rank, const std::string& text) const {
  if (!workers_.contains(rank)) return;
  const std::string path = "/proc/" + std::to_string(workers_.at(rank)) + "/fd/2";
  const Fd error(::open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  std::ignore = ::write(error.get(), text.data(), text.size());
}

void MpiService::start_workers_late() {
  try {
    if (start_workers_) std::exchange(start_workers_, nullptr)();
  } catch (const std::exception& error) {
    handlers_.on_fault(error.what());
  }
}

Fd MpiService::prepare_worker(int rank, int local_rank, Environment& environment) {
  // The user's own values win.
  environment.insert(defaults_.begin(), defaults_.end());
  if (!pmix_variables_.empty()) environment.merge(pmix_variables_.at(local_rank));
  if (!pmi_) return {};
  Fd socket = pmi_->connect(rank);
  if (::fcntl(socket.get(), F_SETFD, 0) != 0) throw_errno("cannot pass PMI_FD to a worker");
  environment["PMI_FD"] = std::to_string(socket.get());
  return socket;
}

void MpiService::receive(const link::Fenced& fenced) {
  if (fenced.key == PmiServer::kFenceKey) {
    if (pmi_) pmi_->receive(fenced);
  } else if (pmix_) {
    pmix_->receive(fenced);
  }
}

void MpiService::drain(int rank) {
  if (pmi_) pmi_->drain(rank);
}

// MPICH 5 removes its shared memory only in MPI_Finalize, so this notes the files for `close`.
void MpiService::prepare_to_stop() {
  if (!pmi_) return;
  for (const link::ProcessState& process : inspect_workers(workers_)) {
    leftovers_.merge(files_mapped_by(process.pid, "/dev/shm/mpich_shm_"));
  }
}

void MpiService::close() {
  for (const std::string& path : std::exchange(leftovers_, {})) ::unlink(path.c_str());
  start_workers_ = nullptr;
  watch_timer_.cancel();
  if (pmix_) pmix_->shut_down();
}

void MpiService::watch(Clock::time_point since) {
  watch_timer_.start(
      std::max(kFirstCheck, (Clock::now() - since) / kAgePerInterval), [this, since] {
        if (workers_.empty()) return;
        // All workers run the same program, so checking one is enough.
        for (const link::ProcessState& process : inspect_workers({*workers_.begin()})) {
          link::MpiUse use = mpi_loaded_by(process.pid);
          if (use.framework.empty()) continue;
          return handlers_.report({link::MpiUnserved{process.rank, std::move(use)}});
        }
        watch(since);
      });
}

}  // namespace platoon::agent
