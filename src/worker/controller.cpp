// Implements the public Controller. The user's controller process is a client of the launcher's
// controller thread, from which it fetches requests and to which it sends minibatches.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <limits>

#include <fmt/core.h>
#include <platoon/controller.hpp>

#include "worker/interrupts.hpp"
#include "worker/job_connection.hpp"
#include "worker/packing.hpp"

namespace platoon {
namespace {

auto attempt(std::string_view action, const auto& work) {
  return worker::with_error_prefix([&] { return fmt::format("the controller cannot {}", action); },
                                   work);
}

}  // namespace

struct Controller::State {
  explicit State(const Environment& environment) : connection(environment) {}

  controller::ControllerReply call(controller::RequestBody body,
                                   const controller::Payload& payload = {}) {
    return connection.client
        .call(std::move(body), payload, {.check_for_interrupt = interrupt_check})
        .reply;
  }

  worker::JobConnection connection;
  const pid_t first_process = ::getpid();
  std::atomic<std::uint32_t> most_waiting = 10;
  std::function<void()> interrupt_check;
};

Controller::Controller() {
  attempt("join its job", [this] {
    const Environment environment = current_environment();
    if (worker::JobConnection::was_launched(environment))
      state_ = std::make_unique<State>(environment);
    if (!state_ || state_->connection.ticket.host != controller::kUserController) {
      throw Error(
          "`platoon run` must start it; name it EXPERIMENT_controller or "
          "EXPERIMENT_controller.py, or give it with --controller");
    }
  });
}

Controller::~Controller() = default;

const std::vector<std::string>& Controller::devices() const {
  return state_->connection.client.welcome().devices;
}

std::string Controller::handle_control(const std::string& /*name*/, int /*rank*/,
                                       const std::string& /*info*/) {
  throw Error("it does not override handle_control");
}

int Controller::serve() try {
  for (;;) {
    const controller::ControllerReply next =
        attempt("serve", [&] { return state_->call(controller::NextAsk{}); });
    if (const auto* ended = std::get_if<controller::Ended>(&next)) return ended->well ? 0 : 1;
    const auto& [rank, ask] = std::get<controller::Asked>(next);
    std::string answer;
    try {
      answer = handle_control(ask.name, rank, ask.info);
    } catch (const std::exception& error) {
      fail_job(fmt::format("the controller could not answer '{:.80}' from rank {}: {}", ask.name,
                           rank, error.what()));
      return 1;
    }
    attempt("answer", [&] { state_->call(controller::Respond{std::move(answer)}); });
  }
} catch (const Error&) {
  if (!state_->connection.page.aborted()) throw;
  return 1;
}

void Controller::fail_job(std::string_view reason) {
  if (!reason.empty()) write_all(STDERR_FILENO, fmt::format("{}\n", reason));
  attempt("fail the job", [&] { state_->connection.client.call(controller::GiveUp{}); });
}

void Controller::open_minibatches(std::size_t most_waiting) {
  state_->most_waiting =
      std::min<std::size_t>(most_waiting, std::numeric_limits<std::uint32_t>::max());
  // Only a forked child registers as a sender here. The first process often opens the minibatches
  // on behalf of a child, which then sends and closes them.
  if (::getpid() == state_->first_process) return;
  attempt("open the minibatches", [&] { state_->call(controller::OpenBatches{::getpid()}); });
}

bool Controller::send_minibatch(const Minibatch& batch) try {
  return attempt("send a minibatch", [&] {
    worker::PackedBatch packed = worker::pack(batch);
    return std::holds_alternative<controller::Done>(state_->call(
        controller::SendBatch{::getpid(), state_->most_waiting, std::move(packed.layout)},
        packed.payload));
  });
} catch (const Error&) {
  if (!state_->connection.page.aborted()) throw;
  return false;
}

void Controller::close_minibatches() {
  attempt("close the minibatches", [&] { state_->call(controller::CloseBatches{::getpid()}); });
}

void Controller::set_interrupt_check(std::function<void()> check) {
  state_->interrupt_check = worker::wrap_interrupt_check(std::move(check));
}

}  // namespace platoon
