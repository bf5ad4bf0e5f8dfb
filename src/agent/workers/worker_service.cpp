#include "agent/workers/worker_service.hpp"

#include <system_error>

#include "agent/workers/leftovers.hpp"
#include "base/environment.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {

namespace protocol = link::worker_socket;

WorkerService::WorkerService(EventLoop& loop, const link::Prepare& job,
                             protocol::Introduction introduction, std::string tunnel_endpoint,
                             Fd status_page)
    : loop_(loop),
      job_id_(job.job_id),
      introduction_(std::move(introduction)),
      tunnel_{std::move(tunnel_endpoint)},
      status_page_(std::move(status_page)),
      socket_name_(worker_socket_prefix(job.job_id, job.host) + random_id(16)),
      listener_(loop, link::local_socket::listen(socket_name_),
                [this](Fd socket) { serve(std::move(socket)); }) {}

void WorkerService::publish_ctrl_c() {
  try {
    ctrl_c_listener_.emplace(
        loop_, link::local_socket::listen(socket_name_ + protocol::kCtrlCSuffix), [](Fd) {});
  } catch (const std::system_error&) {
    return;  // The stop must go on, even as an ordinary one.
  }
}

void WorkerService::serve(Fd socket) {
  if (!link::local_socket::peer_is_this_user(socket.get())) return;
  const auto connection = connections_.emplace(connections_.end(), loop_, std::move(socket));
  connection->when_readable([this, connection] {
    if (const auto packet = link::local_socket::receive(connection->get())) {
      answer(connection->get(), packet->bytes);
    }
    connections_.erase(connection);
  });
}

void WorkerService::answer(int connection, std::string_view request) {
  const auto reply = [connection](const protocol::WorkerReply& message, int descriptor) {
    link::local_socket::send(connection, wire::encode(message), descriptor);
  };
  try {
    if (wire::Reader(request).next<std::uint32_t>() != protocol::kVersion) {
      throw std::runtime_error(
          "the program's libplatoon and the launcher are of different versions");
    }
    const auto asked = wire::decode<protocol::WorkerRequest>(request);
    if (asked.job_id != job_id_) throw std::runtime_error("this agent serves another job");
    if (introduction_.ticket.empty()) {
      throw std::runtime_error(
          "Platoon's library needs one launcher for all hosts, and this host has its own; start "
          "them with one command, by -H");
    }
    if (const auto* memory = std::get_if<protocol::ShareMemory>(&asked.body)) {
      reply(protocol::MemoryShared{}, share(*memory).get());
    } else if (std::holds_alternative<protocol::FindTunnel>(asked.body)) {
      reply(tunnel_, -1);
    } else {
      reply(introduction_, status_page_.get());
    }
  } catch (const std::exception& error) {
    reply(protocol::Refusal{error.what()}, -1);
  }
}

Fd WorkerService::share(const protocol::ShareMemory& request) {
  auto found = shared_.find(request.key);
  if (found == shared_.end()) {
    SharedMemory fresh{make_shared_memory(request.bytes), request.sharers};
    found = shared_.emplace(request.key, std::move(fresh)).first;
  }
  Fd memory = duplicate(found->second.memory.get());
  // From here on the workers alone keep the memory alive.
  if (--found->second.sharers_to_come <= 0) shared_.erase(found);
  return memory;
}

}  // namespace platoon::agent
