#pragma once

// The agent's answers to the requests that need no job: ports, probes, files and facts about the
// host. A new request of that kind gets its own `serve` here, which agent.cpp finds by its type.

#include <functional>
#include <optional>
#include <vector>

#include "agent/files/file_server.hpp"
#include "agent/processes/tool_runner.hpp"
#include "agent/services/carried_agents.hpp"
#include "agent/services/prober.hpp"
#include "base/children.hpp"
#include "link/messages.hpp"
#include "link/ports.hpp"
#include "link/probe_listener.hpp"
#include "link/tunnels.hpp"

namespace platoon::agent {

// Sends the reply to one request, now or later. It takes the request's `Reply` type, or a Problem.
using SendReply = std::function<void(link::Reply::Body)>;
using SendMessage = std::function<void(const link::ToLauncher&)>;

class Services {
 public:
  Services(EventLoop& loop, Children& children, SendMessage report);

  // An exception from one of these becomes the request's Problem.
  void serve(const link::ClaimPort& claim, const SendReply& reply);
  void serve(const link::ClaimWorkerPorts& claim, const SendReply& reply);
  void serve(const link::Probe& probe, const SendReply& reply) { prober_.start(probe, reply); }
  void serve(const link::DescribeFiles& request, const SendReply& reply);
  void serve(const link::RunRsync& run, const SendReply& reply);
  void serve(const link::CheckSync& check, const SendReply& reply);
  void serve(const link::ReadClock&, const SendReply& reply);
  void serve(const link::Examine& request, const SendReply& reply);
  void serve(const link::JoinJob& join, const SendReply& reply);
  void serve(const link::RunAgent& run, const SendReply& reply) { carried_.start(run, reply); }

  void serve_files(std::uint32_t tunnel);

  CarriedAgents& carried_agents() { return carried_; }

  // For Examine to report in place of the agent's own.
  void set_worker_limits(const ProcessLimits& limits) { worker_limits_ = limits; }
  void end_probing();
  void receive(const link::TunnelFrame& frame) { tunnels_.receive(frame); }

 private:
  void open_tunnel(Fd socket);

  EventLoop& loop_;
  Children& children_;
  SendMessage report_;
  link::ClaimedPort port_;
  std::vector<link::ClaimedPort> worker_ports_;
  std::optional<link::ProbeListener> probe_listener_;
  ToolRunner tools_{loop_, children_};
  Prober prober_{loop_};
  link::Tunnels tunnels_{loop_, report_};
  CarriedAgents carried_{loop_, children_, tunnels_};
  FileServer files_{loop_};
  ProcessLimits worker_limits_;
  Child rsync_;
  std::optional<Listener> tunnel_listener_;
  std::uint32_t last_tunnel_ = link::kRsyncTunnel;
};

}  // namespace platoon::agent
