#include "agent/services/services.hpp"

#include <filesystem>

#include "agent/services/examination.hpp"
#include "base/text.hpp"
#include "link/messages.hpp"
#include "link/tcp.hpp"

namespace platoon::agent {
namespace {

// Any user of the host can connect, though only the job's key opens the controller.
constexpr std::size_t kMaxTunnels = 4096;

}  // namespace

Services::Services(EventLoop& loop, Children& children, link::Channel& channel)
    : loop_(loop),
      children_(children),
      channel_(channel),
      prober_(loop, [this](link::Probed result) { reply({std::move(result)}); }),
      tunnels_(loop, [this](link::TunnelFrame frame) { reply({std::move(frame)}); }) {}

void Services::handle(const link::ServiceRequest& request) {
  std::visit([this](const auto& body) { this->serve(body); }, request.body);
}

void Services::serve(const link::ClaimPort& claim) {
  serve(link::EndProbing{});
  const int previous = std::exchange(port_, {}).number;
  port_ = link::claim_port(claim.low, claim.high, previous);
  Fd listener = std::move(port_.listener);
  link::PortClaimed claimed{claim.round, port_.number};
  if (claim.listens) {
    claimed.token = beacon_.emplace(loop_, std::move(listener)).token();
    if (!tunnel_listener_) {
      tunnel_listener_.emplace(loop_, link::tcp::listen_on_loopback());
      accept_tunnels();
    }
    claimed.tunnel_port = link::tcp::port_of(tunnel_listener_->get());
  }
  reply({std::move(claimed)});
}

void Services::serve(const link::ClaimWorkerPorts& claim) {
  int previous = worker_ports_.empty() ? port_.number : worker_ports_.back().number;
  worker_ports_.clear();
  link::WorkerPortsClaimed claimed{claim.round};
  while (std::ssize(worker_ports_) < claim.count) {
    worker_ports_.push_back(link::claim_port(claim.low, claim.high, previous));
    worker_ports_.back().listener.close();
    previous = claimed.ports.emplace_back(worker_ports_.back().number);
  }
  reply({std::move(claimed)});
}

void Services::serve(const link::EndProbing&) {
  beacon_.reset();
  prober_.cancel_all();
}

void Services::accept_tunnels() {
  if (!tunnel_listener_) return;
  while (Fd socket = link::tcp::accept(tunnel_listener_->get())) {
    if (tunnels_.size() >= kMaxTunnels) continue;
    reply({link::TunnelOpened{++last_tunnel_}});
    tunnels_.open(last_tunnel_, std::move(socket));
  }
  tunnel_listener_->when_readable([this] { accept_tunnels(); });
}

void Services::serve(const link::RunRsync& run) {
  const Environment environment = current_environment();
  const auto rsync = find_system_program("rsync", environment);
  if (!rsync) return reply({link::RsyncEnded{"there is no rsync there; install it"}});
  std::error_code error;
  std::filesystem::create_directories(run.folder, error);
  if (error) {
    return reply({link::RsyncEnded{"cannot make " + run.folder + ": " + error.message() +
                                   "; name another folder with --workdir"}});
  }
  auto [near, far] = make_socket_pair();
  tunnels_.open(link::kRsyncTunnel, std::move(near));
  children_.run_tool({.path = *rsync,
                      .arguments = run.arguments,
                      .environment = environment,
                      .folder = run.folder,
                      .input = far.get(),
                      .output = far.get(),
                      .dies_with_parent = true},
                     [this](const ToolResult& result) {
                       const std::string said(trim(result.error).substr(0, 1000));
                       reply({link::RsyncEnded{result.status.succeeded() ? "" : said}});
                     });
}

void Services::serve(const link::ReadClock&) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  reply({link::ClockRead{std::chrono::duration_cast<std::chrono::milliseconds>(now).count()}});
}

void Services::serve(const link::Examine& request) {
  examine(loop_, children_, request, [this](link::Examined found) { reply({std::move(found)}); });
}

void Services::reply(link::ServiceReply message) {
  const bool is_bulk = std::holds_alternative<link::TunnelFrame>(message.body);
  const std::string bytes = link::encode(link::ToLauncher(std::move(message)));
  is_bulk ? channel_.send_bulk(bytes) : channel_.send(bytes);
}

}  // namespace platoon::agent
