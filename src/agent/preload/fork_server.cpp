#include "agent/preload/fork_server.hpp"

#include <poll.h>

#include <algorithm>
#include <csignal>

#include "agent/processes/inheritance.hpp"
#include "agent/processes/process_tree.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"
#include "python_sources.hpp"

namespace platoon::agent {

struct ForkServer::Request {
  Request(EventLoop& loop, Order wanted) : order(std::move(wanted)), timer(loop) {}

  // The callback may destroy this.
  void finish(Child child) {
    socket.reset();
    timer.cancel();
    std::exchange(order.on_done, nullptr)(std::move(child));
  }
  void finish_cold_after(Clock::duration delay) {
    socket.reset();
    timer.start(delay, [this] { finish({}); });
  }

  Order order;
  Timer timer;
  std::optional<AsyncFd> socket;
};

namespace {

constexpr int kMostServerDeaths = 3;
// A request's socket ends a moment before the server's exit is seen.
constexpr std::chrono::seconds kServerExitTime{1};

std::pair<std::string, std::string> word_and_rest(const std::string& packet) {
  const std::size_t gap = packet.find(' ');
  return {packet.substr(0, gap), gap == std::string::npos ? "" : packet.substr(gap + 1)};
}

}  // namespace

std::vector<std::string> entries_of(const Environment& environment) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment) entries.push_back(join({name, value}, "="));
  return entries;
}

bool has_input(const AsyncFd& socket) {
  pollfd input{.fd = socket.get(), .events = POLLIN};
  return ::poll(&input, 1, 0) > 0;
}

ForkServer::ForkServer(EventLoop& loop, Children& children, ServerSpec spec, Scope scope,
                       Handlers handlers)
    : loop_(loop),
      children_(children),
      spec_(std::move(spec)),
      scope_(scope),
      handlers_(std::move(handlers)) {}

std::vector<std::string> ForkServer::identity() const {
  std::vector<std::string> words = spec_.interpreter;
  words.push_back(spec_.path);
  return words;
}

void ForkServer::launch() {
  stop();
  ++launches_;
  try {
    auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
    const Fd script = memory_file_of(python_sources::kServer);
    SpawnRequest request{.path = spec_.path,
                         .arguments = spec_.interpreter,
                         .environment = spec_.environment,
                         .folder = spec_.folder,
                         .dies_with_parent = true,
                         .limits = spec_.limits};
    request.arguments.push_back("/proc/self/fd/" + pass_to_next_child(script));
    request.arguments.push_back(pass_to_next_child(far));
    child_ = children_.run_tool(request, [this](const ToolResult& result) {
      const std::vector<std::string> said = nonblank_lines(result.error);
      ended(result.status.describe() + (said.empty() ? "" : ": " + said.back().substr(0, 500)));
    });
    connect(std::move(near));
    send_fields("setup", {{"imports", {std::string(python_sources::kImports)}},
                          {"process", {std::string(python_sources::kProcess)}},
                          {"program", {std::string(python_sources::kProgram)}},
                          {"identity", identity()},
                          {"environment", entries_of(spec_.environment)},
                          {"modules", spec_.modules},
                          {"is_shared", std::vector<std::string>(scope_ == Scope::sweep ? 1 : 0)}});
    if (!learned_.empty()) send_fields("learn", {{"modules", learned_}});
  } catch (const std::system_error& error) {
    return give_up(std::string("the fork server cannot be started: ") + error.what());
  }
  for (const Pending& request : pending()) send(*request);
}

void ForkServer::adopt(pid_t pid, Fd socket) {
  child_ = children_.adopt(pid, [this](ExitStatus status) { ended(status.describe()); });
  if (child_.pid() == 0) return launch();
  connect(std::move(socket));
  is_adopted_ = true;
}

void ForkServer::connect(Fd socket) {
  exempt_pid_ = child_.pid();
  set_exempt(exempt_pid_, true);
  control_.emplace(loop_, std::move(socket));
  watch_control();
}

void ForkServer::stop() {
  child_.signal_group(SIGKILL);
  child_ = {};
  set_exempt(std::exchange(exempt_pid_, 0), false);
  control_.reset();
  is_ready_ = is_adopted_ = false;
}

void ForkServer::send_fields(const char* word, const ServerFields& fields) {
  if (!control_) return;
  link::local_socket::send(control_->get(), word, memory_file_of(wire::encode(fields)).get());
}

void ForkServer::watch_control() {
  control_->when_readable([this] {
    const int launches = launches_;
    read_control();
    if (control_ && launches == launches_) watch_control();
  });
}

void ForkServer::read_control() {
  while (control_ && has_input(*control_)) {
    auto packet = link::local_socket::receive(control_->get());
    // A server that has left packets unread resets the socket, and its last words come after that.
    if (!packet) packet = link::local_socket::receive(control_->get());
    if (!packet) return control_.reset();
    const auto [word, rest] = word_and_rest(packet->bytes);
    if (word == "unfit") return give_up(rest);
    if (word == "unlearn") {
      handlers_.on_unlearned(rest);
      learned_.erase(std::ranges::find(learned_, rest), learned_.end());
      learns_ = false;
      return launch();
    }
    is_ready_ = true;
  }
}

void ForkServer::ended(const std::string& how) {
  const int launches = launches_;
  read_control();
  if (launches != launches_ || !why_unfit_.empty()) return;
  if (!is_ready_ || ++deaths_ == kMostServerDeaths) return give_up("the fork server " + how);
  // One death may be an accident. After two, a learned module is the likeliest cause.
  if (deaths_ > 1) {
    learned_.clear();
    learns_ = false;
  }
  launch();
}

void ForkServer::give_up(const std::string& reason) {
  stop();
  why_unfit_ = reason;
  handlers_.on_cold(reason);
  for (const Pending& request : pending()) request->finish_cold_after({});
}

void ForkServer::learn(const std::vector<std::string>& modules) {
  if (!learns_) return;
  std::vector<std::string> news;
  for (const std::string& module : modules) {
    if (std::ranges::find(learned_, module) != learned_.end()) continue;
    learned_.push_back(module);
    news.push_back(module);
  }
  if (!news.empty()) send_fields("learn", {{"modules", news}});
}

void ForkServer::unlearn(const std::string& module) {
  const auto found = std::ranges::find(learned_, module);
  if (found == learned_.end() || !why_unfit_.empty()) return;
  learned_.erase(found, learned_.end());
  learns_ = false;
  launch();
}

std::vector<ForkServer::Pending> ForkServer::pending() {
  std::erase_if(requests_, [](const std::weak_ptr<Request>& request) {
    return request.expired() || !request.lock()->order.on_done;
  });
  return {requests_.begin(), requests_.end()};
}

ForkServer::Pending ForkServer::fork(Order order) {
  Pending request = std::make_shared<Request>(loop_, std::move(order));
  request->order.fields["identity"] = identity();
  std::erase_if(requests_, [](const std::weak_ptr<Request>& one) { return one.expired(); });
  requests_.push_back(request);
  send(*request);
  return request;
}

void ForkServer::send(Request& request) {
  using link::local_socket::send;
  try {
    auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
    bool is_sent =
        send(near.get(), "order", memory_file_of(wire::encode(request.order.fields)).get());
    for (const auto& [name, descriptor] : request.order.descriptors) {
      is_sent = is_sent && (descriptor < 0 || send(near.get(), name, descriptor));
    }
    is_sent = is_sent && send(near.get(), "end", -1) && control_ &&
              send(control_->get(), request.order.kind, far.get());
    if (!is_sent) return request.finish_cold_after(kServerExitTime);
    request.socket.emplace(loop_, std::move(near));
  } catch (const std::system_error& error) {
    handlers_.on_cold(error.what());
    return request.finish_cold_after({});
  }
  request.socket->when_readable([this, &request] { read_answer(request); });
  request.timer.start(request.order.timeout, [this, &request] {
    // A sweep's server may still be in time for later runs.
    if (scope_ == Scope::sweep) return request.finish({});
    const auto waited = std::chrono::duration_cast<std::chrono::seconds>(request.order.timeout);
    give_up("the imports have not finished in " + std::to_string(waited.count()) + " s");
  });
}

void ForkServer::read_answer(Request& request) {
  if (!has_input(*request.socket)) {
    return request.socket->when_readable([this, &request] { read_answer(request); });
  }
  const auto packet = link::local_socket::receive(request.socket->get());
  if (!packet) return request.finish_cold_after(kServerExitTime);
  const auto [word, rest] = word_and_rest(packet->bytes);
  if (word == "started") {
    Child child = children_.adopt(parse_number<pid_t>(rest).value_or(0), request.order.on_exit);
    if (child.pid() != 0) link::local_socket::send(request.socket->get(), "go", -1);
    return request.finish(std::move(child));
  }
  word == "stale" && is_adopted_ ? handlers_.on_stale(rest) : handlers_.on_cold(rest);
  // A server of this run's own still saves its other workers and its restarts their imports.
  if (word == "stale" && (is_adopted_ || scope_ == Scope::sweep)) return launch();
  request.finish({});
}

}  // namespace platoon::agent
