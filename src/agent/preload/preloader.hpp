#pragma once

// --preload in a job's agent. It keeps a fork server across attempts, forks the workers from it,
// and has it import what the first of them has imported of the named packages.

#include <functional>
#include <optional>

#include "agent/preload/fork_server.hpp"
#include "agent/preload/python_command.hpp"
#include "agent/preload/sweep_servers.hpp"
#include "link/messages.hpp"

namespace platoon::agent {

class Preloader {
 public:
  Preloader(EventLoop& loop, Children& children,
            std::function<void(const link::ToLauncher&)> report);

  // `worker` is what all of the job's workers have in common.
  void begin(const link::Preload& preload, const SpawnRequest& worker,
             std::int64_t host_timeout_ms);
  void learn(const link::ImportsLearned& learned);

  // Null, with no callback, if there is no server. Otherwise as ForkServer::fork. `pmi_socket` may
  // be -1. The imports of a worker that `is_watched` are learned.
  ForkServer::Pending fork_worker(const SpawnRequest& request, int pmi_socket, bool is_watched,
                                  std::function<void(ExitStatus)> on_exit,
                                  std::function<void(Child)> on_done);

 private:
  void say_cold(const std::string& reason) { report_(link::StartsCold{reason}); }
  void advise_queue(std::vector<std::string> learned, std::string unlearned);
  bool read_imports();
  void watch_imports();
  void pass_imports_on();

  EventLoop& loop_;
  Children& children_;
  std::function<void(const link::ToLauncher&)> report_;
  link::Preload preload_;
  PythonCommand command_;
  ServerAdvice advice_;
  std::optional<ForkServer> server_;
  // The watched worker writes a line for each import into this shared memory.
  Fd import_log_;
  std::size_t import_log_read_ = 0;
  std::vector<std::string> new_imports_;
  Timer import_timer_;
};

}  // namespace platoon::agent
