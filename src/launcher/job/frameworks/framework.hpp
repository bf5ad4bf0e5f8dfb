#pragma once

// What each framework needs beyond torchrun's variables, which every job has. A new one takes an
// entry in framework.cpp, and a name among the choices of --framework.

#include <string>
#include <string_view>
#include <vector>

#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

// One worker, as a framework sets it up.
class WorkerSetup {
 public:
  WorkerSetup(const HostSetup& host, const std::vector<std::string>& endpoints,
              const link::Start& start, link::WorkerSpec& worker)
      : host_(host), endpoints_(endpoints), start_(start), worker_(worker) {}

  // Every worker's address and port, by rank, if the framework needs ports.
  const std::vector<std::string>& endpoints() const { return endpoints_; }
  const HostSetup& host() const { return host_; }
  int rank() const { return worker_.rank; }

  // The value that the worker has so far; empty if none.
  std::string get(const std::string& name) const;
  void set(const std::string& name, std::string value);
  // Sets the variable unless the user or the site has set it, there or in a library's file.
  void set_default(const std::string& name, std::string value);

 private:
  const HostSetup& host_;
  const std::vector<std::string>& endpoints_;
  const link::Start& start_;
  link::WorkerSpec& worker_;
};

struct Framework {
  std::string_view name;
  void (*set_variables)(WorkerSetup& worker) = nullptr;
  bool needs_pmi = false;
  bool needs_pmix = false;
  bool needs_worker_ports = false;  // WorkerSetup::endpoints
  bool takes_every_gpu = false;     // so each worker must see only its own

  bool is_mpi() const { return needs_pmi || needs_pmix; }
};

// Returns the framework "none", which adds nothing, for "auto" and for any unknown name.
const Framework& framework_named(const std::string& name);

}  // namespace platoon::launcher
