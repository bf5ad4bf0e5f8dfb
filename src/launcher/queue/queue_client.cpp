#include "launcher/queue/queue_client.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/core.h>

#include "base/cores.hpp"
#include "base/text.hpp"
#include "launcher/installation.hpp"
#include "launcher/queue/linger_protocol.hpp"
#include "launcher/queue/queue_protocol.hpp"
#include "launcher/watch/job_index.hpp"
#include "link/frames.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher {
namespace {

constexpr int kGreetingTimeoutMs = 10'000;
constexpr int kSharedQueueTries = 3;

constexpr const char* kLingerSuffix = "-linger";

std::string queue_socket_prefix() { return fmt::format("platoon-queue-{}-", ::geteuid()); }

// A job inherits from its queue all that a child inherits, so commands that differ in any of that
// get different queues. Those still share the GPUs in order, through the hosts.
std::string queue_socket_name(const Environment& environment, const std::string& folder) {
  struct stat program {};
  ::stat("/proc/self/exe", &program);
  std::error_code unknown;
  std::string traits =
      fmt::format("{} {} {} {} {} {}", program.st_dev, program.st_ino, program.st_mtim.tv_sec,
                  watch::state_folder("").string(),
                  std::filesystem::read_symlink("/proc/self/ns/mnt", unknown).string(),
                  wire::encode(own_limits()) + wire::encode(own_cpus()));
  std::vector<gid_t> groups(std::max(0, ::getgroups(0, nullptr)));
  groups.resize(std::max(0, ::getgroups(static_cast<int>(groups.size()), groups.data())));
  groups.push_back(::getegid());
  traits += folder + wire::encode(groups);
  // A scheduler ends the queue along with the allocation in which it was started.
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "FLUX_JOB_ID",
                           "OAR_JOB_ID", "COBALT_JOBID", "PLATOON_JOB_ID"}) {
    traits += " " + value_of(environment, name);
  }
  return fmt::format("{}{:016x}", queue_socket_prefix(), fnv_hash(traits));
}

class QueueClient {
 public:
  explicit QueueClient(std::string folder) : folder_(std::move(folder)) {}

  // Connects to the queue of that name, which is started if need be. False if it does not greet.
  bool connect(const std::string& name, const Environment& environment) {
    namespace sockets = link::local_socket;
    frames_ = {};
    Fd listening;
    try {
      listening = sockets::listen(name, SOCK_STREAM);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::address_in_use) throw;
    }
    try {
      socket_ = sockets::connect(name, SOCK_STREAM | SOCK_NONBLOCK);
    } catch (const std::system_error&) {
      return false;
    }
    if (listening) {
      spawn({own_path(), {"platoon", kQueueProcessRequest}, environment, folder_, listening.get()});
      listening.close();
    }
    return sockets::peer_is_this_user(socket_.get()) && next(kGreetingTimeoutMs);
  }

  std::string submit(Launch launch) {
    const std::string id = launch.job.id;
    send(Submit{std::move(launch), has_terminal()});
    while (const std::optional<FromQueue> message = next(-1)) {
      if (const auto* accepted = std::get_if<Accepted>(&*message)) return accepted->log_folder;
      if (const auto* refusal = std::get_if<Problem>(&*message)) throw ProblemError(*refusal);
      if (const auto* say = std::get_if<Say>(&*message)) write_all(STDERR_FILENO, say->text);
      if (const auto* question = std::get_if<Question>(&*message))
        send(ask_on_terminal(*question, socket_.get(), [] { return false; }));
    }
    throw ProblemError(Problem::Code::launcher_failed,
                       "the queue's process ended before it answered",
                       fmt::format("submit the job again, unless `platoon ps` lists {}", id));
  }

  bool take_borrowers(const std::string& socket_name) {
    send(TakeBorrowers{socket_name});
    const std::optional<FromQueue> reply = next(kGreetingTimeoutMs);
    return reply && std::holds_alternative<Accepted>(*reply);
  }

  bool has_timed_out() const { return has_timed_out_; }

 private:
  void send(const ToQueue& message) {
    const std::string payload = wire::encode(message);
    if (payload.size() > link::kMaxFrameBytes) {
      throw ProblemError(Problem::Code::launcher_failed,
                         fmt::format("the job's values, variables and rc files exceed {} MiB",
                                     link::kMaxFrameBytes >> 20),
                         "split it up");
    }
    // If the queue has gone, `next` says so.
    const auto before = std::signal(SIGPIPE, SIG_IGN);
    write_all(socket_.get(), link::frame(payload));
    std::signal(SIGPIPE, before);
  }

  std::optional<FromQueue> next(int timeout_ms) {
    while (true) {
      if (const auto frame = frames_.next()) return wire::decode<FromQueue>(*frame);
      pollfd watched{socket_.get(), POLLIN, 0};
      has_timed_out_ = ::poll(&watched, 1, timeout_ms) == 0;
      if (has_timed_out_) return std::nullopt;
      char buffer[4096];
      const ssize_t count = ::read(socket_.get(), buffer, sizeof buffer);
      if (count == 0 || (count < 0 && !may_retry())) return std::nullopt;
      if (count > 0) frames_.append({buffer, static_cast<std::size_t>(count)});
    }
  }

  std::string folder_;  // the queue's
  Fd socket_;
  link::FrameReader frames_;
  bool has_timed_out_ = false;
};

// The command of --rsh may have relative paths.
std::string queue_folder(const Launch& launch) {
  return launch.job.plan.rsh.value.empty() ? "/" : launch.submission.folder_to_enter();
}

std::string linger_socket_name(const Launch& launch) {
  return queue_socket_name(launch.environment, queue_folder(launch)) + kLingerSuffix;
}

QueueClient connect_to_queue(const Launch& launch) {
  const std::string folder = queue_folder(launch);
  QueueClient client(folder);
  const std::string name = queue_socket_name(launch.environment, folder);
  // The queue may be just leaving. If it is frozen, or another user has taken its name, the job
  // gets a queue of its own.
  bool is_connected = false;
  for (int tries = 0; tries < kSharedQueueTries && !is_connected && !client.has_timed_out();
       ++tries) {
    is_connected = client.connect(name, launch.environment);
  }
  if (!is_connected && !client.connect(name + "-" + random_id(8), launch.environment)) {
    throw ProblemError(Problem::Code::launcher_failed, "the queue's process does not start",
                       "check the host's free memory and `ulimit -u`");
  }
  return client;
}

// No socket unless a queue of this user's takes borrowers there.
Fd connect_to_lingering(const std::string& name) {
  try {
    Fd socket = link::local_socket::connect(name, SOCK_SEQPACKET | SOCK_NONBLOCK);
    return link::local_socket::peer_is_this_user(socket.get()) ? std::move(socket) : Fd();
  } catch (const std::system_error&) {
    return {};
  }
}

void end_all_lingering() {
  for (const std::string& rest : link::local_socket::listeners_after(queue_socket_prefix())) {
    if (!rest.ends_with(kLingerSuffix)) continue;
    if (const Fd socket = connect_to_lingering(queue_socket_prefix() + rest))
      link::local_socket::send(socket.get(), wire::encode(FromBorrower{EndLingering{}}), -1);
  }
}

// No socket if nothing lingers, or nothing that this launch needs.
Fd ask_for_loan(const Launch& launch) {
  namespace sockets = link::local_socket;
  Fd socket = connect_to_lingering(linger_socket_name(launch));
  if (!socket) return {};
  const Fd borrower =
      memory_file_of(wire::encode(Borrower{launch.job, launch.environment, has_terminal()}));
  sockets::send(socket.get(), wire::encode(FromBorrower{Borrow{}}), borrower.get());
  pollfd watched{socket.get(), POLLIN, 0};
  if (::poll(&watched, 1, kGreetingTimeoutMs) <= 0) return {};
  const std::optional<sockets::Packet> reply = sockets::receive(socket.get());
  const bool is_granted =
      reply && std::get<Loan>(wire::decode<ToBorrower>(reply->bytes)).is_granted;
  return is_granted ? std::move(socket) : Fd();
}

}  // namespace

std::string submit_to_queue(Launch launch) {
  const config::Plan& plan = launch.job.plan;
  QueueClient client = connect_to_queue(launch);
  // The loan lasts until the job has taken its links.
  const Fd loan = ends_lingering(plan) ? ask_for_loan(launch) : Fd();
  if (ends_lingering(plan)) end_all_lingering();
  if (plan.linger.value.count() > 0) client.take_borrowers(linger_socket_name(launch));
  return client.submit(std::move(launch));
}

Fd borrow_links(const Launch& launch) {
  const config::Plan& plan = launch.job.plan;
  const bool has_use =
      std::ranges::none_of(plan.hosts,
                           [](const config::Host& host) { return host.step.has_value(); }) &&
      std::ranges::any_of(plan.hosts,
                          [&](const config::Host& host) { return is_worth_keeping(host, plan); });
  Fd socket = has_use ? ask_for_loan(launch) : Fd();
  if (ends_lingering(plan)) end_all_lingering();
  if (socket || !has_use || plan.linger.value.count() == 0) return socket;
  QueueClient client = connect_to_queue(launch);
  if (client.take_borrowers(linger_socket_name(launch))) socket = ask_for_loan(launch);
  if (socket) return socket;
  throw ProblemError(Problem::Code::launcher_failed, "the process platoon-queue does not answer",
                     "end it, and launch again");
}

}  // namespace platoon::launcher
