#include <cstring>
#include <random>

#include <doctest/doctest.h>

#include "base/wire.hpp"
#include "controller/registry.hpp"

namespace platoon::controller {
namespace {

constexpr int kUser = kUserController;

// Three ranks and the user's controller. Each call comes from the peer of the same name as its
// caller, and answers read "PEER:WHAT ".
struct Training {
  static std::string show(const Answers& answers) {
    std::string text;
    for (const auto& [peer, reply, payload] : answers) {
      text += peer + ":";
      if (const auto* refusal = std::get_if<Refused>(&reply)) text += "!" + refusal->reason;
      if (const auto* done = std::get_if<Done>(&reply)) text += done->value;
      if (const auto* batch = std::get_if<Batch>(&reply)) text += batch->layout;
      if (const auto* asked = std::get_if<Asked>(&reply)) text += asked->ask.name;
      if (const auto* ended = std::get_if<Ended>(&reply)) text += ended->well ? "end" : "bad end";
      if (std::holds_alternative<Withdrawn>(reply)) text += "withdrawn";
      if (std::holds_alternative<Version>(reply)) text += "version";
      text += " ";
    }
    return text;
  }

  Answers send(int rank, RequestBody body, Payload payload = {}) {
    const ControllerRequest request{
        .host = std::min(rank, 0), .local_rank = rank, .body = std::move(body)};
    return registry.handle(rank == kUser ? "user" : std::to_string(rank), wire::encode(request),
                           std::move(payload));
  }
  std::string ask(int rank, RequestBody body, Payload payload = {}) {
    return show(send(rank, std::move(body), std::move(payload)));
  }

  Registry registry{"", 0, {{"a", 3}}, {.exists = true}};
};

Payload holding(float value) {
  return Payload::copy_of(reinterpret_cast<const std::byte*>(&value), sizeof value);
}

TEST_CASE_FIXTURE(Training, "requests are served in order, and a withdrawn one gets no answer") {
  CHECK(ask(2, Ask{"first"}).empty());
  CHECK(ask(0, Ask{"second"}).empty());
  CHECK(ask(kUser, NextAsk{}) == "user:first ");
  CHECK(ask(2, Withdraw{}) == "2:withdrawn ");
  CHECK(ask(kUser, Respond{"late"}) == "user: ");
  CHECK(ask(kUser, NextAsk{}) == "user:second ");
  CHECK(ask(kUser, Respond{"yes"}) == "0:yes user: ");
  CHECK(ask(0, Withdraw{}).empty());
  CHECK(ask(kUser, NextAsk{}).empty());
  CHECK(show(registry.rank_ended(0, false)).empty());
  CHECK(show(registry.rank_ended(1)).empty());
  CHECK(show(registry.rank_ended(2)) == "user:bad end ");
}

TEST_CASE_FIXTURE(Training, "workers and the user's controller keep to their own requests") {
  CHECK(ask(0, GiveUp{}) == "0:!only the job's controller may ask for this ");
  CHECK(ask(kUser, Barrier{}) == "user:!only a worker may ask for this ");
}

TEST_CASE_FIXTURE(Training, "a sender is held back while its limit of batches is waiting") {
  CHECK(ask(kUser, SendBatch{7, 2, "a"}) == "user: ");
  CHECK(ask(kUser, SendBatch{7, 2, "b"}) == "user: ");
  CHECK(ask(kUser, SendBatch{7, 2, "c"}).empty());
  CHECK(ask(1, TakeBatch{}) == "1:a user: ");
  CHECK(ask(kUser, CloseBatches{7}) == "user: ");
  CHECK(show(registry.sender_ended(7)).empty());
  CHECK(ask(0, TakeBatch{}) == "0:b ");
  CHECK(ask(0, TakeBatch{}) == "0:c ");
  CHECK(ask(0, TakeBatch{}) == "0:end ");
}

TEST_CASE_FIXTURE(Training, "the data ends with the last of several senders") {
  ask(kUser, OpenBatches{7});
  ask(kUser, OpenBatches{8});
  CHECK(ask(0, TakeBatch{}).empty());
  CHECK(ask(kUser, CloseBatches{7}) == "user: ");
  CHECK(ask(kUser, CloseBatches{8}) == "0:end user: ");
}

TEST_CASE_FIXTURE(Training, "each batch reaches one worker, whoever withdraws or vanishes") {
  std::mt19937 random(1);
  std::vector<int> deliveries;
  bool is_waiting[4] = {};  // the ranks, then the sender
  const auto deliver = [&](Answers answers) {
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const Answer answer = answers[i];
      is_waiting[answer.peer == "user" ? 3 : std::stoi(answer.peer)] = false;
      const auto* batch = std::get_if<Batch>(&answer.reply);
      if (batch != nullptr && random() % 8 == 0) {
        answers += registry.undelivered(answer);
      } else if (batch != nullptr) {
        ++deliveries[std::stoi(batch->layout)];
      }
    }
  };
  for (int step = 0; step < 3000; ++step) {
    const int who = static_cast<int>(random() % (step < 2900 ? 4 : 3));
    const bool waits = std::exchange(is_waiting[who], true);
    if (who < 3) {
      deliver(waits ? send(who, Withdraw{}) : send(who, TakeBatch{}));
    } else if (!waits) {
      deliveries.push_back(0);
      deliver(send(kUser, SendBatch{7, 3, std::to_string(deliveries.size() - 1)}));
    }
  }
  CHECK(deliveries.size() > 500);
  CHECK(deliveries == std::vector<int>(deliveries.size(), 1));
}

TEST_CASE_FIXTURE(Training, "the lock goes round in order, and breaks if its holder ends") {
  CHECK(ask(0, Central{"", Lock{}}) == "0: ");
  CHECK(ask(2, Central{"", Lock{}}).empty());
  CHECK(ask(1, Central{"", Lock{}}).empty());
  CHECK(ask(1, Central{"", Unlock{}}) == "1:!this worker does not hold the lock ");
  CHECK(ask(0, Central{"", Unlock{}}) == "2: 0: ");
  CHECK(show(registry.rank_ended(2)).starts_with("1:!rank 2 on a ended while it held the lock"));
  CHECK(ask(0, Central{"", Lock{}}).starts_with("0:!rank 2 on a ended"));
}

TEST_CASE_FIXTURE(Training, "a write over an older version is refused, and a difference is added") {
  constexpr auto kFloat = static_cast<std::uint8_t>(DataType::float32);
  ask(0, Central{"", Write{}}, holding(1));
  const Answer before = send(0, Central{"", Read{}}).front();
  CHECK(ask(1, Central{"", Add{{{kFloat, 0, 1}}}}, holding(2)) == "1: ");
  CHECK(ask(0, Central{"", Write{std::get<Version>(before.reply).number}}, holding(9)) ==
        "0:version ");
  for (const Segment& beyond : {Segment{kFloat, 1, 1}, {kFloat, 0, 1ULL << 62}, {99, 0, 1}}) {
    CHECK(ask(1, Central{"", Add{{beyond}}}, holding(2)).starts_with("1:!an update does not fit"));
  }
  CHECK(std::memcmp(send(0, Central{"", Read{}}).front().payload.data(), holding(3).data(), 4) ==
        0);
  CHECK(std::memcmp(before.payload.data(), holding(1).data(), 4) == 0);
}

}  // namespace
}  // namespace platoon::controller
