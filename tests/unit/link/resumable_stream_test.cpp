// Two ends of a link, over a simulated connection that is slow and breaks.

#include "link/resumable_stream.hpp"

#include <array>
#include <random>

#include <doctest/doctest.h>

#include "base/wire.hpp"

namespace platoon::link {
namespace {

using namespace std::chrono_literals;

struct SimulatedLink {
  struct End {
    explicit End(Clock::time_point& now)
        : stream([this](std::string_view frame, bool) { on_wire.emplace_back(frame); },
                 [&now] { return now; }) {}

    ResumableStream stream;
    std::deque<std::string> on_wire;
    std::array<std::vector<std::string>, 3> sent;  // like the next: urgent, and two queues
    std::array<std::vector<std::string>, 3> got;
  };

  SimulatedLink() {
    for (End& end : ends) end.stream.begin();
    for (const int from : {0, 1}) deliver(from);
  }

  void send(int from, unsigned kind, std::size_t size) {
    auto& sent = ends[from].sent[kind];
    sent.push_back(std::to_string(kind) + std::to_string(sent.size()) + std::string(size, 'x'));
    ends[from].stream.send(sent.back(), kind == 0 ? std::nullopt : std::optional(kind));
  }

  // Returns the frame's size; 0 if there is none.
  std::size_t deliver(int from) {
    if (ends[from].on_wire.empty()) return 0;
    const std::string frame = std::move(ends[from].on_wire.front());
    ends[from].on_wire.pop_front();
    End& to = ends[1 - from];
    to.stream.receive(frame,
                      [&to](std::string_view got) { to.got[got[0] - '0'].emplace_back(got); });
    return frame.size();
  }

  void break_connection() {
    for (End& end : ends) {
      end.on_wire.clear();
      end.stream.suspend();
    }
  }

  void resume() {
    for (const int side : {0, 1}) {
      const std::uint64_t received = ends[1 - side].stream.received().value_or(-1);
      REQUIRE(ends[side].stream.can_resume(received));
      ends[side].stream.resume(received);
    }
  }

  Clock::time_point now;
  std::array<End, 2> ends{End(now), End(now)};
};

TEST_CASE("however often a link breaks, each message arrives once, whole and in order") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    SimulatedLink link;
    bool is_broken = false;
    for (int step = 0; step < 400; ++step) {
      link.now += std::chrono::milliseconds(random() % 100);
      const int side = static_cast<int>(random() % 2);
      if (random() % 4 == 0) link.send(side, random() % 3, random() % (1U << random() % 16));
      if (random() % 20 == 0) (is_broken = !is_broken) ? link.break_connection() : link.resume();
      link.deliver(side);
    }
    if (is_broken) link.resume();
    while (link.deliver(0) + link.deliver(1) > 0) continue;
    CHECK((link.ends[0].sent == link.ends[1].got));
    CHECK((link.ends[1].sent == link.ends[0].got));
  }
}

TEST_CASE("a flood holds news and other queues up only for a moment, however slow the link") {
  for (const int bytes_per_ms : {32, 100'000}) {
    SimulatedLink link;
    for (int piece = 0; piece < 200; ++piece) link.send(0, 1, 65536);
    const auto carry = [&] {
      link.now += std::chrono::microseconds(1000 * link.deliver(0) / bytes_per_ms);
      while (link.deliver(1) > 0) continue;
    };
    while (link.ends[1].got[1].size() < 100) carry();
    const Clock::time_point sent_at = link.now;
    CHECK((link.ends[0].on_wire.size() > 1));
    for (const unsigned kind : {0, 2}) link.send(0, kind, 10);
    while (link.ends[1].got[0].empty() || link.ends[1].got[2].empty()) carry();
    CHECK((link.now - sent_at < 500ms));
  }
}

TEST_CASE_FIXTURE(SimulatedLink, "a peer cannot acknowledge or resume from what was not sent") {
  send(0, 0, 1);
  CHECK_FALSE(ends[0].stream.can_resume(2));
  CHECK_THROWS_AS(ends[0].stream.receive("\xfe" + wire::encode(std::uint64_t{2}), nullptr),
                  wire::Malformed);
}

}  // namespace
}  // namespace platoon::link
