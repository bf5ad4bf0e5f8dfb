#include "controller/central_copy.hpp"

#include <utility>

#include "collectives/elements/update_loop.hpp"

namespace platoon::controller {

std::string describe_abandoned_lock(const std::string& holder) {
  return holder + " ended while it held the lock, and may have left the parameters half written";
}

Answers CentralCopy::serve(const Requester& caller, const Central& request) {
  return std::visit([&](const auto& step) { return this->serve(caller, step); }, request.step);
}

Answers CentralCopy::serve(const Requester& caller, const Lock&) {
  if (abandoned_) return {{caller.peer, *abandoned_}};
  waiting_.push_back(caller);
  return holder_ ? Answers{} : grant_lock_to_next();
}

Answers CentralCopy::serve(const Requester& caller, const Unlock&) {
  if (holder_ != caller.rank) return refuse(caller.peer, "this worker does not hold the lock");
  Answers answers = grant_lock_to_next();
  return answers += {{caller.peer, Done{}}};
}

Answers CentralCopy::serve(const Requester& caller, const Declare& declare) {
  Answers answers{{caller.peer, Done{layout_.value_or("")}}};
  if (!layout_) layout_ = declare.layout;
  return answers;
}

Answers CentralCopy::serve(const Requester& caller, const Read&) {
  return {{caller.peer, Version{version_}, values_}};
}

Answers CentralCopy::serve(const Requester& caller, const Write& write) {
  if (write.only_over != 0 && write.only_over != version_) {
    return {{caller.peer, Version{version_}}};
  }
  values_ = caller.payload;
  ++version_;
  return {{caller.peer, Done{}}};
}

Answers CentralCopy::serve(const Requester& caller, const Add& add) {
  const Payload& sum = caller.payload;
  for (const Segment& segment : add.segments) {
    if (sum.size != values_.size || !segment.fits(sum.size)) {
      return refuse(caller.peer, "an update does not fit the central parameters");
    }
    collectives::update_on_cpu<collectives::Step::add>(
        {.type = static_cast<DataType>(segment.type),
         .count = segment.count,
         .arrays = {sum.data() + segment.offset, values_.data() + segment.offset}});
  }
  return serve(caller, Write{});
}

Answers CentralCopy::grant_lock_to_next() {
  holder_.reset();
  if (waiting_.empty()) return {};
  const Requester next = std::move(waiting_.front());
  waiting_.pop_front();
  holder_ = next.rank;
  return {{next.peer, Done{}}};
}

bool CentralCopy::withdraw(const std::string& peer) {
  return std::erase_if(waiting_, [&](const Requester& caller) { return caller.peer == peer; }) > 0;
}

Answers CentralCopy::rank_ended(int rank, const std::string& description) {
  std::erase_if(waiting_, [rank](const Requester& caller) { return caller.rank == rank; });
  if (holder_ != rank) return {};
  const Refused refusal{describe_abandoned_lock(description)};
  abandoned_ = refusal;
  Answers answers;
  for (const Requester& caller : std::exchange(waiting_, {}))
    answers.push_back({caller.peer, refusal});
  return answers;
}

}  // namespace platoon::controller
