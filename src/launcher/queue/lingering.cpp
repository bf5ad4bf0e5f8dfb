#include "launcher/queue/lingering.hpp"

#include <algorithm>
#include <set>

#include "config/hosts/host_list.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxBorrowerBytes = std::size_t{1} << 30;
// A link that has ended is dropped this soon, before it has failed many logins that nobody can
// answer.
constexpr Clock::duration kKeptLinkCheck = std::chrono::seconds(1);

}  // namespace

struct Lingering::Client {
  struct Carried {
    std::shared_ptr<HostLink> link;
    link::SharedServer server;
    Fd socket;             // until the host is reached
    PendingRequest login;  // likewise
    std::unique_ptr<Transport> transport;
    bool is_first = false;  // and the host is not yet reached
  };

  bool awaits_login() const {
    return std::ranges::any_of(carried,
                               [](const auto& one) { return one.second.login != nullptr; });
  }

  // As without --linger, a host that a running job has lost must come back without a question.
  bool asks_for_first_login() const {
    return can_ask() &&
           std::ranges::any_of(carried, [](const auto& one) { return one.second.is_first; });
  }
  bool asks_to_resume() const {
    return can_ask() &&
           std::ranges::any_of(links, [](const auto& one) { return one.second->is_resuming(); });
  }
  bool can_ask() const { return borrower.can_ask && !has_left; }

  std::optional<RunSocket<FromBorrower, ToBorrower>> socket;  // set by `admit`, and kept
  Borrower borrower;
  Links links;
  std::map<int, Carried> carried;  // by number
  std::set<std::string> opened;    // the hosts for which it has asked
  bool is_asked = false;
  bool has_left = false;
};

Lingering::Lingering(EventLoop& loop, HostLinks& links, Handlers handlers)
    : loop_(loop), links_(links), handlers_(std::move(handlers)) {}

Lingering::~Lingering() = default;

bool Lingering::listen(const std::string& name) {
  try {
    if (!listener_)
      listener_.emplace(loop_, link::local_socket::listen(name),
                        [this](Fd socket) { admit(std::move(socket)); });
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

std::shared_ptr<void> Lingering::hold(const config::Plan& plan, const Environment& environment) {
  Links links;
  for (const config::Host& host : plan.hosts) {
    if (plan.linger.value.count() > 0 && is_worth_keeping(host, plan))
      links[config::identity(host)] = links_.open(host, plan, environment);
  }
  if (plan.linger.value.count() > 0) latest_time_ = plan.linger.value;
  return {this, [this, links, time = plan.linger.value, ends = ends_](void*) {
            if (ends == ends_) keep(links, time);
          }};
}

bool Lingering::can_ask() const { return std::ranges::any_of(clients_, &Client::can_ask); }

bool Lingering::asks_for_first_login() const {
  return std::ranges::any_of(clients_, &Client::asks_for_first_login);
}

void Lingering::say(const Say& message) {
  for (Client& client : clients_) {
    if (client.awaits_login()) client.socket->send(message);
  }
}

bool Lingering::ask(const Question& question) {
  auto client = std::ranges::find_if(clients_, &Client::asks_for_first_login);
  if (client == clients_.end()) client = std::ranges::find_if(clients_, &Client::asks_to_resume);
  if (client == clients_.end()) return false;
  client->is_asked = true;
  client->socket->send(question);
  return true;
}

void Lingering::withdraw_question() {
  for (Client& client : clients_) {
    if (client.is_asked) client.socket->send(QuestionWithdrawn{});
  }
}

void Lingering::admit(Fd socket) {
  if (!link::local_socket::peer_is_this_user(socket.get())) return;
  Client& client = clients_.emplace_back();
  const auto on_packet = [this, &client](const FromBorrower& message, Fd descriptor) {
    if (const auto* order = std::get_if<OpenLink>(&message))
      return open(client, *order, std::move(descriptor));
    if (std::holds_alternative<Borrow>(message)) return lend(client, descriptor);
    if (std::holds_alternative<EndLingering>(message)) return end_all();
    if (std::exchange(client.is_asked, false)) handlers_.on_answer(std::get<TypedAnswer>(message));
  };
  client.socket.emplace(loop_, std::move(socket), on_packet, [this, &client] {
    client.has_left = true;
    timer_.start({}, [this] { tidy(); });
  });
}

// A launch without --linger gets the links only if it needs one that is kept.
void Lingering::lend(Client& client, const Fd& file) {
  if (!file) return client.socket->send(Loan{});  // this process has no descriptor left
  client.borrower = wire::decode<Borrower>(read_all(file, kMaxBorrowerBytes));
  const config::Plan& plan = client.borrower.job.plan;
  for (const config::Host& host : plan.hosts) {
    const std::shared_ptr<HostLink> link = links_.find(host, plan);
    if (kept_.contains(link) && is_worth_keeping(host, plan))
      client.links[config::identity(host)] = link;
  }
  if (plan.linger.value.count() > 0) latest_time_ = plan.linger.value;
  client.socket->send(Loan{plan.linger.value.count() > 0 || !client.links.empty()});
  handlers_.on_change();
}

void Lingering::open(Client& client, const OpenLink& order, Fd socket) {
  const JobSpec& job = client.borrower.job;
  const auto host = std::ranges::find(
      job.plan.hosts, order.host, [](const config::Host& one) { return config::identity(one); });
  if (!socket || host == job.plan.hosts.end()) {
    return client.socket->send(CarriedLinkEnded{order.number, out_of_queue_files()});
  }
  Client::Carried& carried = client.carried[order.number];
  carried.socket = std::move(socket);
  carried.is_first = client.opened.insert(order.host).second;
  handlers_.on_change();
  carried.link = client.links[order.host] =
      links_.open(*host, job.plan, client.borrower.environment);
  // After --linger 0, the server goes as soon as this job has ended.
  if (order.is_for_workers)
    carried.server = job.shared_server(std::max(latest_time_, config::Seconds(0.001)));
  reach(client, order.number, /*may_be_stale=*/carried.link->is_up());
}

// A link that seems to be up may lead to a host that has restarted since. A new login mends that.
void Lingering::reach(Client& client, int number, bool may_be_stale) {
  Client::Carried& carried = client.carried.at(number);
  const auto on_end = [&client, number](const Problem& problem) {
    client.socket->send(CarriedLinkEnded{number, shortened(problem)});
  };
  carried.login =
      carried.link->reach([=, this, &client, &carried](const std::optional<Problem>& problem) {
        const PendingRequest running = std::move(carried.login);
        if (problem && may_be_stale) return reach(client, number, /*may_be_stale=*/false);
        Fd socket = std::move(carried.socket);
        carried.is_first = false;
        handlers_.on_change();
        if (problem) return on_end(*problem);
        client.socket->send(HostReached{number, carried.link->connection()});
        carried.transport = carried.link->carry(std::move(socket), on_end, carried.server);
      });
}

void Lingering::keep(const Links& links, config::Seconds time) {
  for (const auto& [host, link] : links) {
    if (time.count() > 0 && link->is_up())
      kept_[link] = Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
  }
  timer_.start({}, [this] { tidy(); });
}

void Lingering::end_all() {
  ++ends_;
  kept_.clear();
  latest_time_ = {};
  for (Client& client : clients_) client.borrower.job.plan.linger.value = {};
}

void Lingering::tidy() {
  for (Client& client : clients_) {
    if (!client.has_left) continue;
    if (client.is_asked) handlers_.on_answer({});
    keep(client.links, client.borrower.job.plan.linger.value);
  }
  clients_.remove_if([](const Client& client) { return client.has_left; });
  const Clock::time_point now = Clock::now();
  std::erase_if(kept_,
                [now](const auto& entry) { return entry.second <= now || entry.first->problem(); });
  Clock::duration wait = kKeptLinkCheck;
  for (const auto& [link, until] : kept_) wait = std::min(wait, until - now);
  kept_.empty() ? timer_.cancel() : timer_.start(wait, [this] { tidy(); });
  handlers_.on_change();
}

}  // namespace platoon::launcher
