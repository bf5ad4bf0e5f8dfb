#include "launcher/watch/status_server.hpp"

#include "base/wire.hpp"
#include "link/frames.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher::watch {

namespace sockets = link::local_socket;

namespace {

std::string encode_to_fit(ToClient news) {
  auto* snapshot = std::get_if<Snapshot>(&news);
  if (snapshot != nullptr && snapshot->record.size() > link::kMaxFrameBytes / 2)
    snapshot->record.clear();
  return wire::encode(news);
}

}  // namespace

Fd StatusServer::listen(const std::string& job_id) {
  return sockets::listen(socket_prefix() + job_id, SOCK_STREAM);
}

StatusServer::StatusServer(EventLoop& loop, Fd socket, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      listener_(loop, std::move(socket), [this](Fd client) { accept(std::move(client)); }) {}

void StatusServer::accept(Fd socket) {
  if (!sockets::peer_is_this_user(socket.get())) return;
  const int client = accepted_++;
  const Reply reply = [this, client](const ToClient& news) {
    const auto found = clients_.find(client);
    if (found != clients_.end()) found->second->send(encode_to_fit(news));
  };
  link::Channel::Handlers handlers{
      .on_frame =
          [this, reply](std::string_view frame) {
            handlers_.on_request(wire::decode<ToServer>(frame), reply);
          },
      .on_end = [this, client](const std::string&) { clients_.erase(client); }};
  try {
    Fd output = duplicate(socket.get());
    clients_[client] = std::make_unique<link::Channel>(loop_, std::move(socket), std::move(output),
                                                       std::move(handlers));
  } catch (const std::system_error&) {
    return;  // A lack of descriptors is no reason to end the job.
  }
  reply(handlers_.snapshot());
}

void StatusServer::close() {
  if (clients_.empty()) return;
  const std::string last = encode_to_fit(handlers_.snapshot());
  for (const auto& [client, channel] : std::exchange(clients_, {})) {
    channel->send(last);
    channel->close_after_writing();
  }
}

}  // namespace platoon::launcher::watch
