#include "launcher/queue/run_process.hpp"

namespace platoon::launcher {

RunProcess::RunProcess(EventLoop& loop, Children& children, const Launch& launch,
                       const Grant& grant, JobSpec job, const std::string& log_folder,
                       const Fd& status_socket, std::function<void(End)> on_end)
    : grant_(grant),
      server_(job.shared_server(job.plan.linger.value)),
      on_end_(std::move(on_end)),
      timer_(loop) {
  try {
    auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
    job.plan.detach.value = true;
    const Fd order =
        memory_file_of(wire::encode(RunOrder{std::move(job), grant.start_in(log_folder),
                                             grant.connections(), launch.submission.folder}));
    link::local_socket::send(near.get(), "order", order.get());
    link::local_socket::send(near.get(), "socket", status_socket.get());
    socket_.emplace(loop, std::move(near), [this](const FromRun& message, Fd descriptor) {
      receive(message, std::move(descriptor));
    });
    // The executable's file may have been replaced since the queue started.
    child_ = children.start({.path = "/proc/self/exe",
                             .arguments = {"platoon", kRunProcessRequest},
                             .environment = launch.environment,
                             .input = far.get(),
                             .dies_with_parent = true},
                            [this](ExitStatus status) { end(status); });
  } catch (const std::system_error& error) {
    end_.error = "its job process cannot be started in " + launch.submission.folder + ": " +
                 error.code().message();
    // A shortage would otherwise fail each waiting job in turn, as soon as it got these GPUs.
    const int number = error.code().value();
    if (number == EAGAIN || number == ENOMEM || number == EMFILE || number == ENFILE) {
      for (const HostId host : grant.host_ids())
        end_.obstacles[host] = {Problem::Code::launcher_failed, end_.error};
    }
    timer_.start({}, [this] { end({.code = kSystemFailed}); });
  }
}

void RunProcess::receive(const FromRun& message, Fd descriptor) {
  if (const auto* open = std::get_if<OpenLink>(&message)) {
    const auto tell = [this, number = open->number](const Problem& problem) {
      if (socket_) socket_->send(CarriedLinkEnded{number, shortened(problem)});
    };
    if (!descriptor) return tell(out_of_queue_files());
    links_[open->number] = grant_.link_to(open->host).carry(std::move(descriptor), tell, server_);
  } else if (const auto* returned = std::get_if<ReturnToQueue>(&message)) {
    end_.obstacles[returned->host] = returned->obstacle;
  } else {
    end_.error = std::get<SetUpFailed>(message).why;
  }
}

void RunProcess::end(ExitStatus status) {
  if (socket_) socket_->read();
  links_.clear();
  end_.status = status;
  std::exchange(on_end_, nullptr)(std::move(end_));
}

}  // namespace platoon::launcher
