#include "agent/workers/worker_limits.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/interfaces.hpp"

namespace platoon::agent {
namespace {

// Editors and `ulimit -n hard` ask for all the files that a machine allows. A host that allows this
// many is as good.
constexpr rlim_t kAmpleOpenFiles = 262144;

Problem limit_warning(std::string what, std::string fix) {
  return {Problem::Code::unfit_host, std::move(what), std::move(fix), Problem::Severity::warning};
}

Problem short_limit_warning(const LimitKind& kind, rlim_t wanted, rlim_t most) {
  const auto shown = [&](rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit / kind.unit);
  };
  return limit_warning(std::string("your `ulimit -") + kind.letter + "` is " + shown(wanted) +
                           ", but its workers can have only " + shown(most),
                       "raise " + std::string(kind.item) +
                           " in its /etc/security/limits.conf, or in the container's settings");
}

void fit_limit(const LimitKind& kind, const link::ShellLimits& shell, const ProcessLimits& own,
               WorkerLimits& fitted) {
  const int resource = kind.resource;
  rlimit allowed{};
  if (!shell.limits.soft.contains(resource) || !own.soft.contains(resource) ||
      ::getrlimit(resource, &allowed) != 0) {
    return;
  }
  const rlim_t wanted = shell.limits.soft.at(resource);
  const bool is_chosen = std::ranges::count(shell.chosen, resource) > 0;
  // RDMA needs all the locked memory that the site grants.
  const bool may_lower = is_chosen && (resource != RLIMIT_MEMLOCK || rdma_ports().empty());
  if (wanted > own.soft.at(resource) || may_lower) {
    fitted.limits.soft[resource] = std::min(wanted, allowed.rlim_max);
  }
  const bool is_ample = resource == RLIMIT_NOFILE && allowed.rlim_max >= kAmpleOpenFiles;
  if (is_chosen && wanted > allowed.rlim_max && !is_ample) {
    fitted.warnings.push_back(short_limit_warning(kind, wanted, allowed.rlim_max));
  }
}

// Only an attempt tells, since privileges count as well as RLIMIT_NICE. The way back is always
// open.
bool may_lower_niceness(int from, int to) {
  return ::setpriority(PRIO_PROCESS, 0, to) == 0 && ::setpriority(PRIO_PROCESS, 0, from) == 0;
}

void fit_niceness(int wanted, int own, WorkerLimits& fitted) {
  if (wanted > own || (wanted < 0 && may_lower_niceness(own, wanted))) {
    fitted.limits.niceness = wanted;
  } else if (wanted < std::min(own, 0)) {
    fitted.warnings.push_back(
        limit_warning("your niceness is " + std::to_string(wanted) + ", but its workers keep " +
                          std::to_string(own),
                      "allow that with nice in its /etc/security/limits.conf"));
  }
}

}  // namespace

WorkerLimits fit_limits(const link::ShellLimits& shell) {
  const ProcessLimits own = own_limits();
  WorkerLimits fitted{{.file_mask = shell.limits.file_mask,
                       .io_priority = shell.limits.io_priority,
                       .cpu_policy = shell.limits.cpu_policy}};
  for (const LimitKind& kind : limit_kinds()) fit_limit(kind, shell, own, fitted);
  if (shell.limits.niceness) fit_niceness(*shell.limits.niceness, own.niceness.value_or(0), fitted);
  return fitted;
}

}  // namespace platoon::agent
