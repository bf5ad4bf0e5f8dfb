#include "launcher/job/frameworks/framework_setup.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/interfaces.hpp"
#include "launcher/hosts/connector.hpp"
#include "launcher/installation.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxServerBytes = std::size_t{8} << 20;

// PMIx knows hosts by the first part of their names, which two of them may share.
link::MpiLayout layout_of(const std::vector<HostSetup>& hosts) {
  link::MpiLayout layout{.world = "platoon-" + random_id(24)};
  std::set<std::string> taken;
  for (const HostSetup& host : hosts) {
    std::string name = host.own_name.substr(0, host.own_name.find_first_of(".,;"));
    while (name.empty() || !taken.insert(name).second) {
      name += fmt::format("-{}", layout.hosts.size());
    }
    layout.hosts.push_back({name, host.workers()});
  }
  return layout;
}

std::vector<std::string> endpoints_of(const std::vector<HostSetup>& hosts) {
  std::vector<std::string> endpoints;
  for (const HostSetup& host : hosts) {
    for (const int port : host.worker_ports) {
      endpoints.push_back(endpoint_of(host.network_choice.interface.address, std::to_string(port)));
    }
  }
  return endpoints;
}

}  // namespace

void adapt_to_framework(config::Plan& plan) {
  if (framework_named(plan.framework.value).takes_every_gpu && plan.isolate_devices.is_default()) {
    plan.isolate_devices = {true, "--framework " + plan.framework.value};
  }
}

std::optional<Problem> framework_mismatch(const config::Plan& plan, const link::MpiUse& use) {
  const Framework& given = framework_named(plan.framework.value);
  const Framework& needed = framework_named(use.framework);
  if (given.name == "none" || !needed.is_mpi() || (given.needs_pmi && needed.needs_pmi) ||
      (given.needs_pmix && needed.needs_pmix)) {
    return std::nullopt;
  }
  return Problem{Problem::Code::wrong_framework,
                 fmt::format("{}, so with --framework {} each worker would be an MPI job of one",
                             use.evidence, given.name),
                 "use " + option_for(use)};
}

std::string option_for(const link::MpiUse& use) {
  return use.framework == "mpi" ? "--framework mpich or openmpi" : "--framework " + use.framework;
}

FrameworkSetup::FrameworkSetup(const config::Plan& plan, const std::vector<HostSetup>& hosts)
    : hosts_(hosts),
      endpoints_(endpoints_of(hosts)),
      framework_(&framework_named(plan.framework.value)) {
  // One worker is a job of one in any case.
  const bool has_peers = hosts.size() > 1 || hosts.front().workers() > 1;
  const link::MpiUse& use = hosts.front().mpi_use;
  if (plan.framework.value == "auto" && has_peers && !use.framework.empty()) {
    framework_ = &framework_named(use.framework);
    notice_ = use.evidence + "; the workers form one MPI job";
  }
  mpi_.watches = !framework_->is_mpi() && has_peers && plan.framework.value != "none";
  mpi_.host_timeout_ms = to_milliseconds(plan.host_timeout.value);
  mpi_.serves_pmi = framework_->needs_pmi;
  if (framework_->needs_pmix) load_pmix_servers();
  if (framework_->is_mpi()) mpi_.layout = layout_of(hosts);
}

void FrameworkSetup::load_pmix_servers() {
  for (const HostSetup& host : hosts_) {
    const auto [server, is_new] = pmix_servers_.try_emplace(host.machine);
    if (is_new)
      server->second =
          read_file_or_empty(helper_path("platoon-pmix", host.machine), kMaxServerBytes);
  }
  if (std::ranges::none_of(pmix_servers_, [](const auto& one) { return one.second.empty(); }))
    return;
  pmix_servers_.clear();
  const std::string lack =
      "this Platoon cannot launch Open MPI; for that, build it with libpmix 4.2 or later";
  if (!framework_->needs_pmi) throw std::runtime_error(lack);
  notice_ += (notice_.empty() ? "" : ", but ") + lack;
}

void FrameworkSetup::add_to(link::Start& start, int place) const {
  start.mpi = mpi_;
  if (!pmix_servers_.empty()) start.mpi.pmix_server = pmix_servers_.at(hosts_[place].machine);
  start.mpi.layout.here = place;
  if (is_mpi() && hosts_.size() > 1)
    start.mpi.ucx_interface = hosts_[place].network_choice.interface.name;
  // All hosts run the same program, so it is enough to watch the first.
  start.mpi.watches &= place == 0;
  if (framework_->set_variables == nullptr) return;
  for (link::WorkerSpec& spec : start.workers) {
    WorkerSetup worker(hosts_[place], endpoints_, start, spec);
    framework_->set_variables(worker);
  }
}

}  // namespace platoon::launcher
