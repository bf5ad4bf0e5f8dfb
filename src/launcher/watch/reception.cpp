#include "launcher/watch/reception.hpp"

#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher::watch {

namespace sockets = link::local_socket;

Reception::Reception(EventLoop& loop, const std::string& job_id, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      listener_(loop, sockets::listen(socket_prefix() + job_id, SOCK_STREAM)) {
  accept();
}

void Reception::accept() {
  listener_.when_readable([this] {
    if (Fd socket = sockets::accept_this_user(listener_.get())) admit(std::move(socket));
    accept();
  });
}

void Reception::admit(Fd socket) {
  const int visitor = admitted_++;
  const Reply reply = [this, visitor](const News& news) {
    const auto found = visitors_.find(visitor);
    if (found != visitors_.end()) found->second->send(wire::encode(news));
  };
  link::Channel::Handlers handlers{.on_frame =
                                       [this, reply](std::string_view frame) {
                                         handlers_.on_request(wire::decode<Request>(frame), reply);
                                       },
                                   .on_end =
                                       [this, visitor](const std::string&) {
                                         last_to_leave_ =
                                             std::move(visitors_.extract(visitor).mapped());
                                       }};
  try {
    Fd output = duplicate(socket.get());
    visitors_[visitor] = std::make_unique<link::Channel>(loop_, std::move(socket),
                                                         std::move(output), std::move(handlers));
  } catch (const std::system_error&) {
    return;  // A lack of descriptors is no reason to end the job.
  }
  reply(handlers_.snapshot());
}

void Reception::close() {
  if (visitors_.empty()) return;
  const std::string last = wire::encode(News{handlers_.snapshot()});
  for (const auto& [visitor, channel] : std::exchange(visitors_, {})) {
    channel->send(last);
    channel->close_after_writing();
  }
}

}  // namespace platoon::launcher::watch
