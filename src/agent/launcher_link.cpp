#include "agent/launcher_link.hpp"

#include <unistd.h>

#include <system_error>

#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

namespace sockets = link::local_socket;

constexpr const char* kLinkSocketStem = "platoon-link-";
constexpr int kStandardStreams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};

}  // namespace

LauncherLink::LauncherLink(EventLoop& loop, Fd input, Fd output, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      stream_([this](std::string_view frame, bool may_overtake) {
        if (channel_) may_overtake ? channel_->send(frame) : channel_->send_bulk(frame);
      }) {
  open_channel(std::move(input), std::move(output));
}

void LauncherLink::open_channel(Fd input, Fd output) {
  channel_.emplace(loop_, std::move(input), std::move(output),
                   link::Channel::Handlers{
                       .on_frame =
                           [this](std::string_view frame) {
                             handlers_.on_heard();
                             stream_.receive(frame, handlers_.on_message);
                           },
                       .on_end = [this](const std::string& fault) { connection_ended(fault); },
                       .shows_own_end = false});
}

void LauncherLink::send(const link::ToLauncher& message) {
  std::optional<link::ResumableStream::QueueId> queue;
  if (const auto* frame = std::get_if<link::TunnelFrame>(&message)) {
    queue = link::ResumableStream::queue_of_tunnel(frame->tunnel);
  } else if (std::holds_alternative<link::StreamData>(message) ||
             std::holds_alternative<link::StreamEnd>(message) ||
             std::holds_alternative<link::Cleared>(message)) {
    queue = link::ResumableStream::kOutputQueue;
  }
  stream_.send(link::encode(message), queue);
}

void LauncherLink::connection_ended(const std::string& fault) {
  channel_.reset();
  if (!listener_ || !fault.empty()) return handlers_.on_end(/*may_resume=*/false);
  stream_.suspend();
  handlers_.on_end(/*may_resume=*/true);
}

void LauncherLink::keep(const link::KeepLink& request) {
  secret_ = request.secret;
  stream_.begin();
  if (request.name.empty()) return;
  listener_.emplace(loop_, sockets::listen(kLinkSocketStem + request.name), [this](Fd connection) {
    if (!sockets::peer_is_this_user(connection.get())) return;
    listen_to(callers_.emplace(callers_.end(), loop_, std::move(connection)));
  });
}

bool LauncherLink::forbid_resuming() {
  listener_.reset();
  callers_.clear();
  return channel_.has_value();
}

void LauncherLink::close() {
  forbid_resuming();
  if (channel_) channel_->close_after_writing();
}

void LauncherLink::listen_to(std::list<Caller>::iterator caller) {
  caller->socket.when_readable([this, caller] {
    if (take_packet(*caller)) return listen_to(caller);
    callers_.erase(caller);
  });
}

// A caller sends the secret, and then its three streams, each with the HandOver. Returns whether
// more is to come.
bool LauncherLink::take_packet(Caller& caller) {
  std::optional<sockets::Packet> packet = sockets::receive(caller.socket.get());
  if (!packet) return false;
  if (!caller.knows_secret) {
    caller.knows_secret = packet->bytes == secret_;
    return caller.knows_secret && sockets::send(caller.socket.get(), "found", -1);
  }
  if (!packet->descriptor) return false;
  caller.streams.push_back(std::move(packet->descriptor));
  if (caller.streams.size() < std::size(kStandardStreams)) return true;
  resume(caller, wire::decode<link::HandOver>(packet->bytes));
  return false;
}

void LauncherLink::resume(Caller& caller, const link::HandOver& request) {
  const std::optional<std::uint64_t> received = stream_.received();
  if (request.generation <= generation_ || !received || !stream_.can_resume(request.received))
    return;
  generation_ = request.generation;
  for (const int stream : kStandardStreams) {
    ::dup2(caller.streams[stream].get(), stream);
    handlers_.on_new_stream(stream, stream);
  }
  handlers_.on_new_stream(caller.socket.get(), -1);
  open_channel(std::move(caller.streams[STDIN_FILENO]), std::move(caller.streams[STDOUT_FILENO]));
  channel_->send(link::encode(link::ToLauncher(link::Resumed{*received})));
  stream_.resume(request.received);
  handlers_.on_heard();
}

void LauncherLink::find_agent(const link::FindAgent& request, const SendReply& reply) {
  const Problem gone{Problem::Code::link_lost,
                     "its connection broke, and its agent has gone since"};
  try {
    first_agent_.emplace(loop_, sockets::connect(kLinkSocketStem + request.name));
  } catch (const std::system_error&) {
    return reply(gone);
  }
  // Anyone may have taken the name of an agent that has gone.
  if (!sockets::peer_is_this_user(first_agent_->get())) return reply(gone);
  sockets::send(first_agent_->get(), request.secret, -1);
  first_agent_->when_readable([this, reply, gone] {
    sockets::receive(first_agent_->get()) ? reply(link::AgentFound{}) : reply(gone);
  });
}

void LauncherLink::hand_over(const link::HandOver& request) {
  if (!first_agent_) throw wire::Malformed("there is no agent to hand the link to");
  const std::string bytes = wire::encode(request);
  channel_.reset();
  for (const int stream : kStandardStreams) sockets::send(first_agent_->get(), bytes, stream);
  first_agent_->when_readable([this] { handlers_.on_end(/*may_resume=*/false); });
}

}  // namespace platoon::agent
