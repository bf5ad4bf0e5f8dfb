#include "base/wire.hpp"
#include "controller/registry.hpp"
#include "fuzz/targets.hpp"

namespace platoon::fuzz {
namespace {

using namespace controller;

constexpr int kRanks = 3;

// The input is a series of these, so that requests meet the state that earlier ones left.
struct Step {
  std::uint8_t deed = 0;  // a request from a rank or the user's controller, or the end of either
  std::string body;
  std::string payload;
  static auto fields(auto& self) { return std::tie(self.deed, self.body, self.payload); }
};

// A true header gets the body past the checks of job and attempt.
std::string header_for(int caller) {
  std::string bytes =
      wire::encode(ControllerRequest{.job_id = "job",
                                     .host = caller == kRanks ? kUserController : caller / 2,
                                     .local_rank = caller == kRanks ? 0 : caller % 2});
  bytes.pop_back();
  return bytes;
}

Answers play(Registry& registry, const Step& step) {
  const int caller = step.deed % (kRanks + 1);
  if (step.deed >= 240) return registry.sender_ended(caller);
  if (step.deed >= 224) {
    return caller == kRanks ? registry.user_controller_ended() : registry.rank_ended(caller);
  }
  const auto* bytes = reinterpret_cast<const std::byte*>(step.payload.data());
  return registry.handle(std::to_string(step.deed % 8), header_for(caller) + step.body,
                         Payload::copy_of(bytes, step.payload.size()));
}

void run_controller(std::string_view input) {
  Registry registry("job", 0, {{"a", 2}, {"b", 1}},
                    {true, {"cpu0", "cpu1", "cpu0"}, [] {}, [](int) {}});
  registry.handle("raw", input);
  try {
    wire::decode<ControllerReply>(input);
  } catch (const wire::Malformed&) {
    // As the client expects.
  }
  for (wire::Reader reader(input); !reader.at_end();) {
    Step step;
    try {
      reader.read(step);
    } catch (const wire::Malformed&) {
      return;
    }
    for (const Answer& answer : play(registry, step)) {
      wire::decode<ControllerReply>(wire::encode(answer.reply));
      if ((step.deed & 16) != 0) registry.undelivered(answer);
    }
  }
}

std::vector<std::string> controller_examples() {
  const auto ask = [](std::uint8_t deed, const RequestBody& body, const std::string& payload = "") {
    return wire::encode(Step{deed, wire::encode(body), payload});
  };
  const std::string values(16, '\1');
  const Segment floats{static_cast<std::uint8_t>(DataType::float32), 0, 4};
  return {ask(0, Join{}) + ask(1, Get{"k", 0}) + ask(0, Put{"k", "v"}) + ask(2, Barrier{"b"}) +
              ask(2, Withdraw{}) + wire::encode(Step{225}),
          ask(0, Ask{"next", "1"}) + ask(3, NextAsk{}) + ask(3, Respond{"2"}) + ask(3, GiveUp{}),
          ask(3, OpenBatches{1}) + ask(3, SendBatch{1, 1, "layout"}, values) + ask(1, TakeBatch{}) +
              ask(3, CloseBatches{1}) + wire::encode(Step{241}),
          ask(0, Central{"p", Lock{}}) + ask(0, Central{"p", Declare{"layout"}}) +
              ask(0, Central{"p", Write{}}, values) + ask(0, Central{"p", Unlock{}}) +
              ask(1, Central{"p", Add{{floats}}}, values) + ask(2, Central{"p", Read{}})};
}

}  // namespace

Target controller_target() { return {run_controller, controller_examples}; }

}  // namespace platoon::fuzz
