// platoon-pmix: the PMIx server of one host, which Open MPI asks for its ranks and its peers'
// addresses. libpmix speaks the protocol, and what concerns other hosts goes to the agent.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <set>
#include <span>
#include <string_view>

#include "pmix/agent_link.hpp"
#include "pmix/registration.hpp"

namespace platoon::pmix {
namespace {

namespace protocol = link::pmix_protocol;

constexpr std::size_t kMaxLogBytes = 16384;

// libpmix's callbacks carry no context, hence these globals. They are set before its thread starts.
AgentLink agent(STDIN_FILENO);
std::vector<int> host_of_rank;

int rank_of(const pmix_proc_t* process) { return static_cast<int>(process->rank); }

pmix_status_t send_and_await_ack(const protocol::FromServer& message, pmix_op_cbfunc_t done,
                                 void* context) {
  agent.send_and_await_ack(message, [done, context] { done(PMIX_SUCCESS, context); });
  return PMIX_SUCCESS;
}

pmix_status_t on_connected(const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
  agent.send(link::MpiReport{link::MpiStarted{rank_of(process)}});
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_finalized(const pmix_proc_t* process, void*, pmix_op_cbfunc_t done,
                           void* context) {
  return send_and_await_ack(link::MpiReport{link::MpiFinalized{rank_of(process)}}, done, context);
}

pmix_status_t on_abort(const pmix_proc_t* process, void*, int code, const char*, pmix_proc_t*,
                       std::size_t, pmix_op_cbfunc_t done, void* context) {
  return send_and_await_ack(link::MpiReport{link::MpiAborted::by_call(rank_of(process), code)},
                            done, context);
}

void on_log(const pmix_proc_t* process, const pmix_info_t* entries, std::size_t count,
            const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done, void* context) {
  protocol::Log log{rank_of(process)};
  for (const pmix_info_t& entry : std::span(entries, count)) {
    if (entry.value.type != PMIX_STRING || entry.value.data.string == nullptr) continue;
    log.text += std::string_view(entry.value.data.string).substr(0, kMaxLogBytes);
  }
  send_and_await_ack(log, done, context);
}

// Has the agent end the job. libpmix's request is never answered, so the rank waits until it is
// stopped. Given an error instead, Open MPI can leave the other ranks waiting for ever.
pmix_status_t end_job(const link::MpiAborted& aborted) {
  agent.send_and_await_ack(link::MpiReport{aborted}, [] {});
  return PMIX_SUCCESS;
}

pmix_status_t on_spawn(const pmix_proc_t* process, const pmix_info_t*, std::size_t,
                       const pmix_app_t*, std::size_t, pmix_spawn_cbfunc_t, void*) {
  return end_job(link::MpiAborted::by_spawn(rank_of(process)));
}

// The two sides of a port meet by publishing "PORT:accept" and "PORT:connect". Any other key comes
// from MPI_Publish_name, which reports the error by itself.
pmix_status_t on_publish(const pmix_proc_t* process, const pmix_info_t* entries, std::size_t count,
                         pmix_op_cbfunc_t, void*) {
  for (const pmix_info_t& entry : std::span(entries, count)) {
    for (const std::string side : {"accept", "connect"}) {
      if (!std::string_view(entry.key).ends_with(":" + side)) continue;
      return end_job({rank_of(process), 1,
                      "called MPI_Comm_" + side +
                          ", which Platoon does not support with Open MPI; join the groups with "
                          "MPI_Intercomm_create, or use mpirun"});
    }
  }
  return PMIX_ERR_NOT_SUPPORTED;
}

// Called by libpmix once all of this host's participants have entered the fence.
pmix_status_t on_fence(const pmix_proc_t* processes, std::size_t count, const pmix_info_t*,
                       std::size_t, char* share, std::size_t bytes, pmix_modex_cbfunc_t done,
                       void* context) {
  if (bytes > link::kMaxFenceShare) return PMIX_ERR_OUT_OF_RESOURCE;
  std::set<pmix_rank_t> ranks;
  for (const pmix_proc_t& process : std::span(processes, count)) ranks.insert(process.rank);
  link::Fence fence{.key = "pmix", .share = std::string(share, share + bytes)};
  if (!ranks.contains(PMIX_RANK_WILDCARD)) {
    std::set<int> hosts;
    for (const pmix_rank_t rank : ranks) {
      if (rank >= host_of_rank.size()) return PMIX_ERR_BAD_PARAM;
      hosts.insert(host_of_rank[rank]);
      fence.key += " " + std::to_string(rank);
    }
    fence.hosts.assign(hosts.begin(), hosts.end());
  }
  agent.fence(std::move(fence), [done, context](std::string shares) {
    // libpmix reads the shares later, on its own thread, and then releases them.
    auto* kept = new std::string(std::move(shares));
    done(
        PMIX_SUCCESS, kept->empty() ? nullptr : kept->data(), kept->size(), context,
        [](void* released) { delete static_cast<std::string*>(released); }, kept);
  });
  return PMIX_SUCCESS;
}

void serve() {
  const std::optional<protocol::ToServer> first = agent.read();
  if (!first) return;
  const auto& job = std::get<protocol::PmixJob>(*first);
  for (int host = 0; host < std::ssize(job.layout.hosts); ++host) {
    host_of_rank.insert(host_of_rank.end(), job.layout.hosts[host].workers, host);
  }
  pmix_server_module_t callbacks{.client_connected = on_connected,
                                 .client_finalized = on_finalized,
                                 .abort = on_abort,
                                 .fence_nb = on_fence,
                                 .publish = on_publish,
                                 .spawn = on_spawn,
                                 .log = on_log};
  agent.send(protocol::Ready{start_server(job, callbacks)});
  while (const auto message = agent.read()) {
    if (const auto* fenced = std::get_if<link::Fenced>(&*message)) {
      agent.handle(*fenced);
    } else {
      agent.handle(std::get<protocol::Acknowledged>(*message));
    }
  }
}

}  // namespace
}  // namespace platoon::pmix

int main() {
  if (::isatty(STDIN_FILENO) != 0) {
    std::fputs("platoon-pmix is started by platoon-agent, not by hand.\n", stderr);
    return 2;
  }
  ::prctl(PR_SET_NAME, "platoon-pmix");  // run from a memfd, it would be named by a number
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  // _exit, because no destructor may run while libpmix's thread does. The agent removes the files.
  try {
    platoon::pmix::serve();
    ::_exit(0);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    ::_exit(1);
  }
}
