#include "launcher/hosts/transports/helper_socket.hpp"

#include <unistd.h>

#include <system_error>

#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher {
namespace {

namespace sockets = link::local_socket;

constexpr const char* kSocketVariable = "PLATOON_HELPER_SOCKET";

// A packet carries one descriptor, so a helper sends two packets: its standard input, and then this
// message with its standard output.
struct HelperMessage {
  std::vector<std::string> arguments;
  Environment environment;
  int caller = 0;
  static auto fields(auto& self) { return std::tie(self.arguments, self.environment, self.caller); }
};

}  // namespace

void HelperCall::succeed() const { sockets::send(connection.get(), "done", -1); }

HelperSocket::HelperSocket(EventLoop& loop, std::function<void(HelperCall)> on_call)
    : loop_(loop),
      on_call_(std::move(on_call)),
      name_("platoon-helper-" + random_id(16)),
      listener_(loop, sockets::listen(name_),
                [this](Fd connection) { admit(std::move(connection)); }) {}

void HelperSocket::announce_in(Environment& environment) const {
  environment[kSocketVariable] = name_;
}

void HelperSocket::admit(Fd connection) {
  if (!sockets::peer_is_this_user(connection.get())) return;
  receive(callers_.emplace(callers_.end(), loop_, std::move(connection)));
}

void HelperSocket::receive(std::list<Caller>::iterator caller) {
  caller->connection.when_readable([this, caller] {
    std::optional<sockets::Packet> packet = sockets::receive(caller->connection.get());
    if (!packet || !packet->descriptor) return static_cast<void>(callers_.erase(caller));
    if (!caller->input) {
      caller->input = std::move(packet->descriptor);
      return receive(caller);
    }
    HelperMessage message;
    try {
      message = wire::decode<HelperMessage>(packet->bytes);
    } catch (const wire::Malformed&) {
      return static_cast<void>(callers_.erase(caller));
    }
    HelperCall call{std::move(message.arguments),
                    std::move(message.environment),
                    message.caller,
                    std::move(caller->input),
                    std::move(packet->descriptor),
                    duplicate(caller->connection.get())};
    callers_.erase(caller);
    on_call_(std::move(call));
  });
}

std::optional<int> run_as_helper(const std::vector<std::string>& arguments) {
  Environment environment = current_environment();
  const std::string name = value_of(environment, kSocketVariable);
  if (name.empty()) return std::nullopt;
  std::erase_if(environment, [](const auto& entry) { return entry.first != "SSH_ASKPASS_PROMPT"; });
  try {
    const Fd job = sockets::connect(name);
    if (!sockets::peer_is_this_user(job.get())) return 1;
    sockets::send(job.get(), "input", STDIN_FILENO);
    sockets::send(job.get(), wire::encode(HelperMessage{arguments, environment, ::getppid()}),
                  STDOUT_FILENO);
    // The caller must see these streams end when the job process closes its copies.
    ::close(STDIN_FILENO);
    ::close(STDOUT_FILENO);
    return sockets::receive(job.get()) ? 0 : 1;
  } catch (const std::system_error&) {
    return 1;
  }
}

}  // namespace platoon::launcher
