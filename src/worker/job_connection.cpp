#include "worker/job_connection.hpp"

#include <stdexcept>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::worker {
namespace {

namespace protocol = link::worker_socket;

struct AgentReply {
  protocol::WorkerReply reply;
  Fd descriptor;
};

AgentReply ask(const std::string& socket_name, const protocol::WorkerRequest& request) {
  const Fd socket = link::local_socket::connect(socket_name);
  if (!link::local_socket::peer_is_this_user(socket.get())) {
    throw std::runtime_error("the agent runs as another user; start the worker as that user");
  }
  std::optional<link::local_socket::Packet> packet;
  if (link::local_socket::send(socket.get(), wire::encode(request), -1)) {
    packet = link::local_socket::receive(socket.get());
  }
  if (!packet) throw std::runtime_error("the agent has gone");
  auto reply = wire::decode<protocol::WorkerReply>(packet->bytes);
  if (const auto* refusal = std::get_if<protocol::Refusal>(&reply)) {
    throw std::runtime_error(refusal->reason);
  }
  if (!packet->descriptor && !std::holds_alternative<protocol::TunnelFound>(reply))
    throw std::runtime_error("too many open files; raise `ulimit -n`");
  return {std::move(reply), std::move(packet->descriptor)};
}

}  // namespace

AgentClient::Introduced AgentClient::introduce() const {
  AgentReply answer = ask(socket_name_, {.job_id = job_id_, .body = protocol::Introduce{}});
  return {std::get<protocol::Introduction>(answer.reply), std::move(answer.descriptor)};
}

Fd AgentClient::shared_memory(const std::string& key, std::size_t bytes, int sharers) const {
  return ask(socket_name_, {.job_id = job_id_, .body = protocol::ShareMemory{key, bytes, sharers}})
      .descriptor;
}

controller::Ticket AgentClient::read_ticket(const Introduced& introduced) const {
  auto ticket = wire::decode<controller::Ticket>(introduced.introduction.ticket);
  if (ticket.endpoint.starts_with("ipc://")) return ticket;
  try {
    const AgentReply answer =
        ask(socket_name_, {.job_id = job_id_, .body = protocol::FindTunnel{}});
    ticket.tunnel_endpoint = std::get<protocol::TunnelFound>(answer.reply).endpoint;
    ticket.redelivers = true;
  } catch (const std::runtime_error&) {
    // The launcher is of the first release.
  }
  return ticket;
}

bool JobConnection::was_launched(const Environment& environment) {
  return !value_of(environment, protocol::kSocketVariable).empty();
}

JobConnection::JobConnection(const Environment& environment, controller::RequestBody greeting)
    : agent(value_of(environment, protocol::kSocketVariable),
            value_of(environment, "PLATOON_JOB_ID")),
      local_rank(
          parse_number<int>(value_of(environment, protocol::kLocalRankVariable)).value_or(-1)),
      introduced(agent.introduce()),
      ticket(agent.read_ticket(introduced)),
      page(introduced.status_page.get(), introduced.introduction.local_size,
           introduced.introduction.world_size),
      client(
          ticket, local_rank,
          [this] {
            if (page.aborted())
              throw std::runtime_error("the job has failed: " + page.abort_reason());
          },
          std::move(greeting)) {}

}  // namespace platoon::worker
