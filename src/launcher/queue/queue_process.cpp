#include "launcher/queue/queue_process.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "launcher/queue/allocation_end.hpp"
#include "launcher/queue/detached_job.hpp"
#include "launcher/queue/lingering.hpp"
#include "launcher/queue/queue_protocol.hpp"
#include "launcher/queue/queued_sweep.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher {
namespace {

// The command that has started the queue has connected before, unless it was killed.
constexpr std::chrono::seconds kFirstClientTimeout{10};
// For a disk that is still blocked when the last job has ended. Nobody waits for the queue then.
constexpr std::chrono::minutes kLastRecordsTimeout{1};

class Queue {
 public:
  // `terminal` is the front end's side of `console`.
  Queue(EventLoop& loop, Children& children, Console& console, Fd socket, const Fd& terminal)
      : console_(console),
        allocator_(loop, children, console),
        context_{loop, children, allocator_},
        terminal_(
            loop, duplicate(terminal.get()), duplicate(terminal.get()),
            {.on_frame = [this](std::string_view frame) { relay(wire::decode<ToFrontEnd>(frame)); },
             .on_end = [](const std::string&) {}}),
        listener_(loop, std::move(socket), [this](Fd client) { admit(std::move(client)); }) {
    const Environment environment = current_environment();
    const std::string slurm_job = value_of(environment, "SLURM_JOB_ID");
    if (slurm_job.empty()) {
      // Its jobs are then lost, and the next command offers to resume them.
      console.listen({.on_signal = [&loop](const Signalled&) { loop.stop(); }});
    } else {
      // Slurm signals the queue along with the workers, which need its links while they save.
      console.listen({.on_signal = [this](const Signalled& request) { stop_all(request); }});
      if (!environment.contains("SLURMD_NODENAME"))
        allocation_end_.emplace(loop, children, slurm_job, [this] { stop_all({SIGTERM}); });
    }
    console.on_withdrawal = [this] { lingering_.withdraw_question(); };
    tidy_timer_.start(kFirstClientTimeout, [this] { tidy(); });
  }

  ~Queue() {
    console_.listen({});
    console_.on_withdrawal = [] {};
  }

 private:
  struct Client {
    std::optional<link::Channel> channel;
    bool can_ask = false;
  };

  void admit(Fd socket) {
    if (!link::local_socket::peer_is_this_user(socket.get())) return;
    const int number = ++admitted_;
    const auto on_frame = [this, number](std::string_view frame) {
      ToQueue message = wire::decode<ToQueue>(frame);
      if (auto* submit = std::get_if<Submit>(&message)) return add(number, std::move(*submit));
      if (const auto* request = std::get_if<TakeBorrowers>(&message)) {
        if (lingering_.listen(request->socket_name)) return tell(number, Accepted{});
        return tell(number,
                    Problem{Problem::Code::launcher_failed, "another process has its socket"});
      }
      answer(std::get<TypedAnswer>(message));
    };
    try {
      Fd output = duplicate(socket.get());
      clients_[number].channel.emplace(
          context_.loop, std::move(socket), std::move(output),
          link::Channel::Handlers{on_frame,
                                  [this, number](const std::string&) { part_with(number); }});
    } catch (const std::system_error&) {
      return;  // With no descriptors left here, the command starts another queue.
    }
    tell(number, QueueReady{});
  }

  void add(int number, Submit submit) {
    clients_.at(number).can_ask = submit.can_ask;
    review();
    QueueEntry::Handlers handlers{
        .on_accepted =
            [this, number](const std::string& folder, const std::vector<std::string>& warnings) {
              accepted_.insert(number);
              for (const std::string& warning : warnings)
                tell(number, platoon_message("warning: passing over " + warning));
              tell(number, Accepted{folder});
            },
        .on_refused = [this, number](const Problem& problem) { tell(number, problem); },
        .on_ended = [this, number](const std::string&) { discard(number); }};
    held_links_[number] = lingering_.hold(submit.launch.job.plan, submit.launch.environment);
    if (submit.launch.is_sweep()) {
      entries_[number] =
          std::make_unique<QueuedSweep>(context_, std::move(submit.launch), std::move(handlers));
    } else {
      entries_[number] =
          std::make_unique<DetachedJob>(context_, std::move(submit.launch), std::move(handlers));
    }
  }

  void tell(int number, const FromQueue& message) {
    const auto client = clients_.find(number);
    if (client != clients_.end() && client->second.channel)
      client->second.channel->send(wire::encode(message));
  }

  // A job whose command leaves before it is accepted, as on Ctrl-C, is dropped.
  void part_with(int number) {
    clients_.erase(number);
    if (accepted_.erase(number) == 0) remove(number);
    if (asked_ == number) answer({});
    review();
  }

  void remove(int number) {
    entries_.erase(number);
    held_links_.erase(number);
  }

  void review() {
    const bool has_terminal =
        std::ranges::any_of(clients_, [](const auto& client) { return client.second.can_ask; });
    console_.can_ask = has_terminal || lingering_.can_ask();
    allocator_.links().allow_questions(has_terminal || lingering_.asks_for_first_login());
    tidy_timer_.start({}, [this] { tidy(); });
  }

  // What logins have to say or ask goes to the commands that are waiting for them.
  void relay(const ToFrontEnd& message) {
    const auto* question = std::get_if<Question>(&message);
    if (const auto* say = std::get_if<Say>(&message)) lingering_.say(*say);
    for (const auto& [number, client] : clients_) {
      if (const auto* say = std::get_if<Say>(&message)) tell(number, *say);
      if (question != nullptr && client.can_ask) return tell(asked_ = number, *question);
    }
    if (question != nullptr && !lingering_.ask(*question)) answer({});
  }

  void answer(const TypedAnswer& typed) {
    asked_ = 0;
    terminal_.send(wire::encode(ToJob{typed}));
  }

  void stop_all(const Signalled& request) {
    for (const auto& [number, entry] : entries_) {
      if (accepted_.contains(number) || !clients_.contains(number)) entry->stop(request);
    }
  }

  void discard(int number) {
    ended_.push_back(number);
    tidy_timer_.start({}, [this] { tidy(); });
  }

  void tidy() {
    for (const int number : std::exchange(ended_, {})) remove(number);
    if (entries_.empty() && clients_.empty() && lingering_.is_idle()) context_.loop.stop();
  }

  Console& console_;
  Allocator allocator_;
  const QueueEntry::Context context_;
  link::Channel terminal_;
  Lingering lingering_{context_.loop,
                       allocator_.links(),
                       {[this] { review(); }, [this](const TypedAnswer& typed) { answer(typed); }}};
  std::map<int, std::shared_ptr<void>> held_links_;  // of each entry
  // An entry has the number of the client that has brought it.
  std::map<int, std::unique_ptr<QueueEntry>> entries_;
  std::map<int, Client> clients_;
  std::set<int> accepted_;  // among the clients
  std::vector<int> ended_;
  int admitted_ = 0;
  int asked_ = 0;  // the client that has a question on its terminal
  Listener listener_;
  std::optional<AllocationEnd> allocation_end_;
  Timer tidy_timer_{context_.loop};
};

}  // namespace

int queue_process_main() {
  ::prctl(PR_SET_NAME, "platoon-queue");
  // A reader of any inherited descriptor would otherwise wait until the queue ends.
  close_other_descriptors();
  Fd socket = duplicate(STDIN_FILENO);
  leave_terminal();
  std::pair<Fd, Fd> console_sides = make_socket_pair();
  return run_job_process(std::move(console_sides.first), [&](EventLoop& loop, Children& children,
                                                             Console& console) {
    {
      Queue queue(loop, children, console, std::move(socket), Fd(std::move(console_sides.second)));
      loop.run();
    }
    LogWriter::await_all(kLastRecordsTimeout);
    return kSuccess;
  });
}

}  // namespace platoon::launcher
