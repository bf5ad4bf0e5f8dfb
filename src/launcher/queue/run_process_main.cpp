// The job process that a queue starts. It reaches its hosts through the queue's links.

#include <sys/prctl.h>
#include <unistd.h>

#include "config/hosts/host_list.hpp"
#include "launcher/queue/carried_links.hpp"
#include "launcher/queue/run_process.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxOrderBytes = std::size_t{1} << 30;

class QueueConnection {
 public:
  QueueConnection(EventLoop& loop, Console& console, Fd socket, const RunOrder& order)
      : order_(order), socket_(loop, std::move(socket), [this, &console](const ToRun& message, Fd) {
          if (const auto* signalled = std::get_if<Signalled>(&message))
            return console.receive(*signalled);
          links_.end(std::get<CarriedLinkEnded>(message));
        }) {}

  std::unique_ptr<Transport> carry(const config::Host& host, const Fd& socket,
                                   Transport::OnEnd on_end) {
    const std::string identity = config::identity(host);
    auto [number, transport] = links_.add(order_.connections.at(identity), std::move(on_end));
    socket_.send(OpenLink{number, identity}, socket.get());
    return std::move(transport);
  }

  void send(const FromRun& message) { socket_.send(message); }

 private:
  const RunOrder& order_;
  RunSocket<ToRun, FromRun> socket_;
  CarriedLinks links_;
};

Fd receive_descriptor(const Fd& socket) {
  std::optional<link::local_socket::Packet> packet = link::local_socket::receive(socket.get());
  if (!packet) throw_errno(std::string(kRunProcessRequest) + " is for Platoon's queue alone");
  return std::move(packet->descriptor);
}

}  // namespace

int run_process_main() {
  ::prctl(PR_SET_NAME, "platoon");
  Fd queue_socket = duplicate(STDIN_FILENO);
  const Fd order_file = receive_descriptor(queue_socket);
  const auto order = wire::decode<RunOrder>(read_all(order_file, kMaxOrderBytes));
  Fd status_socket = receive_descriptor(queue_socket);
  leave_terminal();
  // It is detached from the start, so its console leads nowhere.
  Fd front_end = make_socket_pair().first;
  return run_job_process(std::move(front_end), [&](EventLoop& loop, Children& children,
                                                   Console& console) {
    console.detach(order.job.id);
    QueueConnection queue(loop, console, std::move(queue_socket), order);
    const auto carrier = [&queue](const config::Host& host, Fd socket, Transport::OnEnd on_end) {
      return queue.carry(host, socket, std::move(on_end));
    };
    try {
      const Submission place{.folder = order.folder, .code = order.job.code};
      if (::chdir(place.folder_to_enter().c_str()) != 0)
        throw_errno("its job process cannot be started in " + order.folder);
      const JobEnd end = run_job(loop, children, console, order.job, carrier,
                                 Handover{order.start, std::move(status_socket)});
      for (const auto& [host, problem] : end.obstacles)
        queue.send(ReturnToQueue{host, shortened(problem)});
      return end.code;
    } catch (const std::exception& error) {
      queue.send(SetUpFailed{shortened({.what = error.what()}).what});
      return kSystemFailed;
    }
  });
}

}  // namespace platoon::launcher
