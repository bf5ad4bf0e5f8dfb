// Tests what PyTorch's groups have beyond the public calls: tags, receives from any rank, and
// timeouts.

#include <algorithm>
#include <numeric>
#include <random>

#include <doctest/doctest.h>

#include "collectives/access.hpp"
#include "unit/collectives/thread_job.hpp"

namespace platoon::testing {
namespace {

using Numbers = std::vector<int>;
using collectives::CallKind;

const Numbers kMessageLayouts[] = {{3}, {1, 2}};
constexpr int kAnyRank = -1;

Handle send_tagged(Group& group, const ConstBuffer& buffer, int to, std::uint32_t tag) {
  return detail::Access::start(group,
                               {.kind = CallKind::send, .in = buffer, .root = to, .tag = tag});
}

Handle receive_tagged(Group& group, const Buffer& buffer, int from, std::uint32_t tag) {
  return detail::Access::start(group, {.kind = CallKind::receive,
                                       .in = buffer,
                                       .root = std::max(from, 0),
                                       .tag = tag,
                                       .from_any_rank = from == kAnyRank});
}

// For some tags the message is long enough to fill the ring buffer within a host, and to need a
// second message between hosts.
Numbers message_for(int sender, int tag, int repeat) {
  Numbers numbers(tag * tag * 40);
  std::iota(numbers.begin(), numbers.end(), 1000 * sender + 100 * tag + 10 * repeat);
  return numbers;
}

}  // namespace

TEST_CASE("messages are matched by tag, and keep their order within one") {
  constexpr int kTags = 5;
  for (const Numbers& layout : kMessageLayouts) {
    const auto errors = ThreadJob(layout).run([](Group& world, collectives::Engine&) {
      const int to = (world.rank() + 1) % 3;
      const int from = (world.rank() + 2) % 3;
      std::mt19937 random(world.rank());
      for (int round = 0; round < 10; ++round) {
        Numbers tags(2 * kTags);
        for (int i = 0; i < 2 * kTags; ++i) tags[i] = i % kTags;
        std::vector<Numbers> sent(tags.size());
        std::vector<Numbers> expected(tags.size());
        std::vector<Numbers> received(tags.size());
        std::vector<Handle> handles;
        Numbers repeats(2 * kTags);
        std::shuffle(tags.begin(), tags.end(), random);
        for (std::size_t i = 0; i < tags.size(); ++i) {
          sent[i] = message_for(world.rank(), tags[i], repeats[tags[i]]++);
          handles.push_back(send_tagged(world, sent[i], to, tags[i]));
        }
        std::shuffle(tags.begin(), tags.end(), random);
        for (std::size_t i = 0; i < tags.size(); ++i) {
          expected[i] = message_for(from, tags[i], repeats[kTags + tags[i]]++);
          received[i].resize(expected[i].size());
          handles.push_back(
              receive_tagged(world, received[i], random() % 3 == 0 ? kAnyRank : from, tags[i]));
          if (random() % 2 == 0) handles.back().wait();
        }
        for (Handle& handle : handles) handle.wait();
        CHECK((received == expected));
      }
    });
    CHECK((errors == std::vector<std::string>(3)));
  }
}

TEST_CASE("a receive from any rank names its sender, and outlives all senders but the last") {
  for (const Numbers& layout : kMessageLayouts) {
    ThreadJob job(layout);
    const auto errors = job.run([&](Group& world, collectives::Engine&) {
      std::array value{world.rank()};
      if (world.rank() == 2) job.await_end_of(0);
      if (world.rank() != 1) return send_tagged(world, value, 1, 7).wait();
      Numbers senders;
      for (int message = 0; message < 2; ++message) {
        Handle receive = receive_tagged(world, value, kAnyRank, 7);
        receive.wait();
        CHECK(detail::Access::source_of(receive) == value[0]);
        senders.push_back(value[0]);
      }
      CHECK(std::ranges::is_permutation(senders, Numbers{0, 2}));
      receive_tagged(world, value, kAnyRank, 7).wait();
    });
    CHECK(errors[1].find("has exited without taking part") != std::string::npos);
  }
}

TEST_CASE("a message that came early must still match its receive") {
  ThreadJob job({2});
  const auto errors = job.run([&](Group& world, collectives::Engine&) {
    Numbers two(2);
    Numbers three(3);
    if (world.rank() == 0) {
      send_tagged(world, two, 1, 1).wait();
      return send_tagged(world, two, 1, 2).wait();
    }
    receive_tagged(world, two, 0, 2).wait();
    receive_tagged(world, three, 0, 1).wait();
  });
  CHECK(errors[1].find("receive(3 int32), but rank 0 on h0 called send(2 int32)") !=
        std::string::npos);
}

TEST_CASE("a collective that times out names the ranks that have not come") {
  for (const Numbers& layout : kMessageLayouts) {
    ThreadJob job(layout);
    const auto errors = job.run([&](Group& world, collectives::Engine& engine) {
      if (world.rank() == 2) {
        job.await_end_of(0);
        return job.await_end_of(1);
      }
      engine.context().waiter.set_timeout(std::chrono::milliseconds(100));
      world.barrier();
    });
    for (const int rank : {0, 1}) {
      CAPTURE(errors[rank]);
      CHECK(errors[rank].find("timeout of 0.1 s has passed in barrier; missing: rank") !=
            std::string::npos);
      CHECK(errors[rank].find("2 on h") != std::string::npos);
    }
  }
}

}  // namespace platoon::testing
