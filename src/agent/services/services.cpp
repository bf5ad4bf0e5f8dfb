#include "agent/services/services.hpp"

#include <unistd.h>

#include <system_error>

#include "agent/services/examination.hpp"
#include "agent/services/sync_target.hpp"
#include "base/text.hpp"
#include "link/local_socket.hpp"
#include "link/tcp.hpp"

namespace platoon::agent {
namespace {

// Tunnels are limited because any user of the host can open one. The controller at the far end
// still requires the job's key.
constexpr std::size_t kMaxTunnels = 4096;

}  // namespace

Services::Services(EventLoop& loop, Children& children, SendMessage report)
    : loop_(loop), children_(children), report_(std::move(report)) {}

void Services::serve(const link::ClaimPort& claim, const SendReply& reply) {
  end_probing();
  const int previous = std::exchange(port_, {}).number;
  port_ = link::claim_port(claim.low, claim.high, previous);
  Fd listener = std::move(port_.listener);
  link::PortClaimed claimed{port_.number};
  if (claim.listens) {
    claimed.token = probe_listener_.emplace(loop_, std::move(listener)).token();
    if (!tunnel_listener_) {
      tunnel_listener_.emplace(loop_, link::tcp::listen_on_loopback(),
                               [this](Fd socket) { open_tunnel(std::move(socket)); });
    }
    claimed.tunnel_port = link::tcp::port_of(tunnel_listener_->get());
  }
  reply(std::move(claimed));
}

void Services::serve(const link::ClaimWorkerPorts& claim, const SendReply& reply) {
  int previous = worker_ports_.empty() ? port_.number : worker_ports_.back().number;
  worker_ports_.clear();
  link::WorkerPortsClaimed claimed;
  while (std::ssize(worker_ports_) < claim.count) {
    worker_ports_.push_back(link::claim_port(claim.low, claim.high, previous));
    worker_ports_.back().listener.close();
    previous = claimed.ports.emplace_back(worker_ports_.back().number);
  }
  reply(std::move(claimed));
}

void Services::end_probing() {
  probe_listener_.reset();
  prober_.cancel_all();
}

void Services::open_tunnel(Fd socket) {
  if (tunnels_.size() >= kMaxTunnels) return;
  report_(link::TunnelOpened{++last_tunnel_});
  tunnels_.open(last_tunnel_, std::move(socket));
}

void Services::serve(const link::DescribeFiles& request, const SendReply& reply) {
  reply(describe_files(request));
}

void Services::serve(const link::CheckSync& check, const SendReply& reply) {
  check_sync_target(check);
  reply(link::SyncChecked{});
}

void Services::serve(const link::RunRsync& run, const SendReply& reply) {
  SpawnRequest rsync = find_rsync(run.target);
  make_sync_folder(run.target);
  auto [near, far] = make_socket_pair();
  tunnels_.open(link::kRsyncTunnel, std::move(near));
  const auto on_exit = [reply](const ToolResult& result) {
    if (result.status.succeeded()) return reply(link::RsyncEnded{});
    const std::string said(trim(result.error).substr(0, 1000));
    reply(Problem{Problem::Code::sync_failed,
                  said.empty() ? "rsync " + result.status.describe() : said});
  };
  rsync.arguments = run.arguments;
  rsync.folder = run.target.folder;
  rsync.input = rsync.output = far.get();
  rsync.dies_with_parent = true;
  rsync_ = children_.run_tool(std::move(rsync), on_exit);
}

void Services::serve_files(std::uint32_t tunnel) {
  auto [near, far] = make_socket_pair();
  tunnels_.open(tunnel, std::move(near));
  files_.serve(std::move(far));
}

void Services::serve(const link::JoinJob& join, const SendReply& reply) {
  Fd socket;
  try {
    socket = link::local_socket::connect(
        join.socket_stem + std::to_string(::geteuid()) + "-" + join.job_id,
        SOCK_STREAM | SOCK_NONBLOCK);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::connection_refused) throw;
  }
  const bool is_there = socket && link::local_socket::peer_is_this_user(socket.get());
  if (is_there) tunnels_.open(join.tunnel, std::move(socket));
  reply(link::JobJoined{is_there});
}

void Services::serve(const link::ReadClock&, const SendReply& reply) {
  reply(link::ClockRead{link::unix_milliseconds()});
}

void Services::serve(const link::Examine& request, const SendReply& reply) {
  examine(tools_, request, worker_limits_, reply);
}

}  // namespace platoon::agent
