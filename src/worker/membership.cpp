#include "worker/membership.hpp"

#include <stdexcept>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace platoon::worker {

namespace protocol = link::worker_socket;

bool Membership::is_offered(const Environment& environment) {
  return !value_of(environment, protocol::kSocketVariable).empty();
}

Membership::Membership(const Environment& environment, controller::RequestBody greeting)
    : agent(value_of(environment, protocol::kSocketVariable),
            value_of(environment, "PLATOON_JOB_ID")),
      local_rank(
          parse_number<int>(value_of(environment, protocol::kLocalRankVariable)).value_or(-1)),
      introduced(agent.introduce()),
      ticket(wire::decode<controller::Ticket>(introduced.introduction.ticket)),
      page(introduced.status_page.get(), introduced.introduction.local_size,
           introduced.introduction.world_size),
      client(
          ticket, local_rank,
          [this] {
            if (page.aborted())
              throw std::runtime_error("the job has failed: " + page.abort_reason());
          },
          std::move(greeting)) {}

}  // namespace platoon::worker
