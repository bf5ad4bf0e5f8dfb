#include "controller/client.hpp"

#include <unistd.h>

#include <chrono>
#include <exception>
#include <mutex>
#include <optional>

#include <fmt/core.h>
#include <zmq.hpp>

#include "base/wire.hpp"
#include "controller/connection.hpp"

namespace platoon::controller {
namespace {

// How long an interrupted call waits to learn whether it was withdrawn in time.
constexpr std::chrono::seconds kWithdrawTimeout{2};

using Clock = std::chrono::steady_clock;

Response accepted(Response response) {
  if (const auto* refusal = std::get_if<Refused>(&response.reply)) {
    throw std::runtime_error(refusal->reason);
  }
  return response;
}

}  // namespace

// Each call borrows a connection. One whose call was cancelled is closed rather than returned, so
// a late reply can never be taken for the answer to another request.
class Client::Connections {
 public:
  Connections(Ticket ticket, int local_rank, std::function<void()> check)
      : ticket_(std::move(ticket)), local_rank_(local_rank), check_(std::move(check)) {}

  // The only call with a timeout of its own. The controller answers it at once, so silence means
  // that the controller cannot be reached.
  Response join(RequestBody greeting) {
    zmq::socket_t refusals(context_, zmq::socket_type::pair);
    Connection connection(context_, ticket_, [&refusals](zmq::socket_t& first) {
      zmq_socket_monitor(first.handle(), "inproc://refusals", ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
      refusals.connect("inproc://refusals");
    });
    const auto deadline = Clock::now() + std::chrono::milliseconds(ticket_.connect_timeout_ms);
    send(connection, std::move(greeting));
    std::optional<Response> response;
    while (!(response = try_reply(connection))) {
      if (receive_frames(refusals, ZMQ_DONTWAIT)) {
        throw std::runtime_error(
            fmt::format("the controller at {} refused this worker's key", ticket_.endpoint));
      }
      if (Clock::now() > deadline) {
        throw std::runtime_error(
            fmt::format("no answer from the controller at {}; check that no firewall stands "
                        "between this host and the launcher's",
                        ticket_.endpoint));
      }
    }
    zmq_socket_monitor(connection.socket().handle(), nullptr, 0);
    give_back(std::move(connection));
    return std::move(*response);
  }

  Response call(RequestBody body, const Payload& payload, const Wait& wait) {
    Connection connection = borrow();
    send(connection, std::move(body), payload);
    std::optional<Response> response;
    for (bool withdrawn = false; !response;) {
      if (!withdrawn && Clock::now() >= wait.deadline) {
        send(connection, Withdraw{});
        withdrawn = true;
      }
      if (!(response = try_reply(connection))) check_for_interrupt(connection, wait);
    }
    give_back(std::move(connection));
    return std::move(*response);
  }

  std::unique_ptr<Connections> clone() const {
    return std::make_unique<Connections>(ticket_, local_rank_, check_);
  }

  bool belongs_to_this_process() const { return owner_ == ::getpid(); }

 private:
  Connection borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return {context_, ticket_};
    Connection connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void give_back(Connection connection) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(connection));
  }

  void send(Connection& connection, RequestBody body, const Payload& payload = {}) {
    const bool withdraws = std::holds_alternative<Withdraw>(body);
    std::string request = wire::encode(ControllerRequest{.job_id = ticket_.job_id,
                                                         .attempt = ticket_.attempt,
                                                         .host = ticket_.host,
                                                         .local_rank = local_rank_,
                                                         .body = std::move(body)});
    // The controller would drop the connection without giving a reason.
    if (std::ssize(request) > kMaxMessageBytes) {
      throw std::runtime_error("a request to the controller is larger than 16 MiB");
    }
    withdraws ? connection.withdraw(std::move(request), check_)
              : connection.send(std::move(request), payload, check_);
  }

  std::optional<Response> try_reply(Connection& connection) {
    if (std::optional<Frames> frames = connection.try_receive(check_)) {
      return Response{wire::decode<ControllerReply>(frames->front().to_string_view()),
                      join_payload(std::span(*frames).subspan(1))};
    }
    check_();
    return std::nullopt;
  }

  void check_for_interrupt(Connection& connection, const Wait& wait) {
    try {
      if (wait.check_for_interrupt) wait.check_for_interrupt();
    } catch (...) {
      const auto deadline = Clock::now() + kWithdrawTimeout;
      std::optional<Response> response;
      try {
        send(connection, Withdraw{});
        while (!response && Clock::now() < deadline) response = try_reply(connection);
        if (response && wait.on_late_reply) wait.on_late_reply(std::move(*response));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the interrupt is rethrown
      }
      throw;
    }
  }

  const Ticket ticket_;
  const int local_rank_;
  const std::function<void()> check_;
  const pid_t owner_ = ::getpid();
  zmq::context_t context_;
  std::mutex mutex_;
  std::vector<Connection> idle_;
};

Client::Client(Ticket ticket, int local_rank, std::function<void()> check, RequestBody greeting) {
  auto first = std::make_unique<Connections>(std::move(ticket), local_rank, std::move(check));
  welcome_ = std::get<Welcome>(accepted(first->join(std::move(greeting))).reply);
  connections_ = first.release();
}

// A forked child lacks ZeroMQ's threads, and closing its parent's connections would wait for them
// for ever. It leaves those alone, and opens its own when it first calls.
Client::~Client() {
  if (connections_.load()->belongs_to_this_process()) delete connections_.load();
}

Client::Connections& Client::connections() {
  Connections* current = connections_;
  if (current->belongs_to_this_process()) return *current;
  std::unique_ptr<Connections> own = current->clone();
  return connections_.compare_exchange_strong(current, own.get()) ? *own.release() : *current;
}

Response Client::call(RequestBody body, const Payload& payload, const Wait& wait) {
  return accepted(connections().call(std::move(body), payload, wait));
}

void Client::put(const std::string& key, const std::string& value) { call(Put{key, value}); }

std::optional<std::string> Response::value() && {
  auto* done = std::get_if<Done>(&reply);
  return done != nullptr ? std::optional(std::move(done->value)) : std::nullopt;
}

std::optional<std::string> Client::get(const std::string& key, int writer, const Wait& wait) {
  return call(Get{key, writer}, {}, wait).value();
}

void Client::barrier(const std::string& name) { call(Barrier{name}); }

}  // namespace platoon::controller
