#include "worker/session.hpp"

#include <fmt/core.h>

namespace platoon::worker {

controller::Response WorkerSession::call(
    controller::RequestBody body, const controller::Payload& payload, Clock::time_point deadline,
    std::function<void(controller::Response)> on_late_reply) const {
  controller::Client* client = job().client();
  if (client == nullptr) {
    throw Error(
        "a program that was started by hand has no controller; start it with `platoon run`");
  }
  controller::Response response = client->call(
      std::move(body), payload, {deadline, interrupt_check_, std::move(on_late_reply)});
  if (!std::holds_alternative<controller::Withdrawn>(response.reply)) job().record_activity();
  return response;
}

std::string WorkerSession::failed(std::string_view action) const {
  return fmt::format("{} failed on {}", action, rank_map().describe(rank_map().rank()));
}

}  // namespace platoon::worker
