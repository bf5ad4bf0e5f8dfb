// Tests how the collectives fail: mismatched calls, bad arguments, exits, aborts, interrupts, and
// the reports of long waits.

#include <unistd.h>

#include <latch>
#include <set>

#include <doctest/doctest.h>

#include "unit/collectives/thread_job.hpp"

namespace platoon::testing {
namespace {

using collectives::Engine;
using doctest::Contains;
using Layout = std::vector<int>;
using Floats = std::vector<float>;
using Sizes = std::vector<std::size_t>;

struct Mismatch {
  const char* difference;
  // `odd` is true on the one rank that differs.
  void (*call)(Group& world, bool odd, std::size_t count);
};

const Mismatch kMismatches[] = {
    {"count", [](Group& w, bool odd, std::size_t n) { w.all_reduce(Floats(n + odd), Op::sum); }},
    {"count", [](Group& w, bool odd, std::size_t n) { w.broadcast(Floats(odd ? 0 : n), 1); }},
    {"type",
     [](Group& w, bool odd, std::size_t n) {
       Floats values(n);
       w.all_reduce({values.data(), n, odd ? DataType::int32 : DataType::float32}, Op::sum);
     }},
    {"reduction",
     [](Group& w, bool odd, std::size_t n) { w.all_reduce(Floats(n), odd ? Op::max : Op::sum); }},
    {"operation", [](Group& w, bool odd,
                     std::size_t n) { odd ? w.barrier() : w.all_reduce(Floats(n), Op::sum); }},
    // Each rank names another as the root, so none has data to send.
    {"root",
     [](Group& w, bool, std::size_t n) { w.broadcast(Floats(n), (w.rank() + 1) % w.size()); }},
    {"counts per rank",
     [](Group& w, bool odd, std::size_t n) {
       Sizes counts(w.size(), n);
       ++counts[odd];
       w.all_gather(Floats(counts[w.rank()]), Floats(n * w.size() + 1), counts);
     }},
    {"counts per rank",
     [](Group& w, bool odd, std::size_t n) {
       Sizes sent(w.size(), n), expected(w.size(), n);
       expected[0] += odd;
       w.all_to_all(Floats(n * w.size()), Floats(n * w.size() + odd), sent, expected);
     }},
    {"counts or types of the buffers",
     [](Group& w, bool odd, std::size_t n) {
       Floats a(n + odd), b(n + !odd);
       w.grouped_all_reduce(std::vector<Buffer>{a, b}, Op::sum);
     }},
};

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

collectives::Tuning impatient_tuning() {
  collectives::Tuning tuning = tiny_tuning();
  tuning.stall_warning = std::chrono::milliseconds(200);
  return tuning;
}

// Captures what is written to standard error while it lives.
class CapturedErrors {
 public:
  CapturedErrors() { ::dup2(pipe_.write.get(), STDERR_FILENO); }
  ~CapturedErrors() { ::dup2(original_.get(), STDERR_FILENO); }

  std::string next_line() const {
    std::string line;
    for (char c = 0; ::read(pipe_.read.get(), &c, 1) == 1 && c != '\n';) line += c;
    return line;
  }

 private:
  const Fd original_ = duplicate(STDERR_FILENO);
  const Pipe pipe_ = make_pipe();
};

}  // namespace

TEST_CASE("ranks that disagree all get an error that names the difference") {
  for (const Layout& layout : {Layout{3}, {2, 1, 2}}) {
    for (const Mismatch& mismatch : kMismatches) {
      for (const std::size_t count : {2, 1000}) {
        CAPTURE(layout.size());
        CAPTURE(count);
        ThreadJob job(layout);
        std::latch all_have_failed(layout.size() == 1 ? 3 : 5);
        job.run([&](Group& world, Engine&) {
          std::string error = error_of([&] { mismatch.call(world, world.rank() == 2, count); });
          // Only a rank that had nothing to receive may learn of it later.
          if (error == "no error" && world.rank() == 1 && &mismatch == &kMismatches[1]) {
            error = error_of([&] { world.broadcast(Floats(1), 1); });
          }
          CHECK(error.c_str() ==
                Contains((std::string("disagree on the ") + mismatch.difference + ":").c_str()));
          CHECK(error_of([&] { world.barrier(); }) == error);
          // The news must reach the others while this rank lives on.
          all_have_failed.arrive_and_wait();
        });
      }
    }
  }
}

TEST_CASE("a mismatch names both calls, ranks and hosts") {
  const auto errors = ThreadJob({1, 1}).run(
      [](Group& world, Engine&) { world.all_reduce(Floats(3 + world.rank()), Op::sum); });
  CHECK(errors[0].starts_with("all_reduce failed on rank 0 on h0: ranks disagree on the count: "));
  CHECK(errors[0].c_str() == Contains("rank 0 on h0 called all_reduce(3 float32, sum)"));
  CHECK(errors[0].c_str() == Contains("rank 1 on h1 called all_reduce(4 float32, sum)"));
}

TEST_CASE("two roots, which both only send, learn of it at their next call") {
  for (const std::string& error : ThreadJob({2}).run([](Group&world, Engine&) {
         for (int i = 0; i < 2; ++i) world.broadcast(Floats(1), world.rank());
       })) {
    CHECK(error.c_str() == Contains("disagree on the root"));
  }
}

TEST_CASE("a receive that does not match its send fails, and writes nothing") {
  for (const Layout& layout : {Layout{2}, {1, 1}}) {
    ThreadJob(layout).run([](Group& world, Engine&) {
      Floats values(2 - world.rank(), static_cast<float>(world.rank()));
      const std::string error = error_of([&] {
        world.rank() == 0 ? world.send(values, 1) : world.receive(values, 0);
        world.barrier();
      });
      CHECK(error.c_str() ==
            Contains("receive(1 float32), but rank 0 on h0 called send(2 float32)"));
      CHECK(values[0] == world.rank());
    });
  }
}

TEST_CASE("a bad argument is explained, to its caller and to the ranks that wait for it") {
  static Floats four(4), five(5);
  const std::pair<const char*, void (*)(Group&)> cases[] = {
      {"there is no rank 2 in a group of 2", [](Group& w) { w.broadcast(four, 2); }},
      {"there is no rank -1", [](Group& w) { w.send(four, -1); }},
      {"input has 4 elements and the output 5",
       [](Group& w) { w.all_reduce(four, five, Op::sum); }},
      {"one buffer holds float32 and the other int32",
       [](Group& w) { w.all_reduce(four, std::vector<int>(4), Op::sum); }},
      {"complex64 has no max",
       [](Group& w) { w.all_reduce(std::vector<std::complex<float>>(1), Op::max); }},
      {"float32 has no bit_or", [](Group& w) { w.all_reduce(std::array{1.0F}, Op::bit_or); }},
      {"bool has no average", [](Group& w) { w.all_reduce(std::array{true}, Op::average); }},
      {"9 is not a reduction", [](Group& w) { w.all_reduce(four, Op{9}); }},
      {"99 is not a data type",
       [](Group& w) {
         w.broadcast({four.data(), 1, DataType{99}}, 0);
       }},
      {"null address",
       [](Group& w) {
         w.broadcast({nullptr, 1, DataType::int8}, 0);
       }},
      {"no buffer can hold",
       [](Group& w) {
         w.broadcast({&w, SIZE_MAX, DataType::int8}, 0);
       }},
      {"overlap", [](Group& w) { w.all_gather(std::span(four).subspan(1, 2), four); }},
      {"have 8 elements, but the buffer for them has 5",
       [](Group& w) { w.all_gather(four, five); }},
      {"1 counts were given for 2", [](Group& w) { w.all_gather(four, five, Sizes{4}); }},
      {"this rank's count is 1",
       [](Group& w) {
         w.all_gather(four, five, Sizes{1, 4});
       }},
      {"more than a buffer can hold",
       [](Group& w) {
         w.all_gather(four, five, Sizes{4, SIZE_MAX});
       }},
      {"5 elements do not divide among 2", [](Group& w) { w.all_to_all(five, five); }},
      {"in place, the input and output counts",
       [](Group& w) {
         w.all_to_all(five, five, Sizes{1, 4}, Sizes{4, 1});
       }},
      {"1 inputs and 0 outputs",
       [](Group& w) { w.grouped_all_gather(std::vector<ConstBuffer>{four}, {}); }},
  };
  for (const auto& bad : cases) {
    for (const std::string& error : ThreadJob({2}).run([&](Group&world, Engine&) {
           world.rank() == 0 ? bad.second(world) : world.barrier();
         })) {
      CHECK(error.c_str() == Contains("rank 0 on h0 called"));
      CHECK(error.c_str() == Contains(bad.first));
    }
  }
}

TEST_CASE("a rank that has exited fails its peers by name") {
  for (const Layout& layout : {Layout{4}, {2, 2}, {1, 2, 1}}) {
    const auto errors = ThreadJob(layout).run([](Group& world, Engine&) {
      if (world.rank() == 0) world.receive(Floats(1), 3);
      if (world.rank() != 3) world.all_reduce(Floats(1000), Op::sum);
    });
    for (int rank = 0; rank < 3; ++rank) {
      CHECK(errors[rank].c_str() == Contains("rank 3 on h"));
      CHECK(errors[rank].c_str() == Contains("has exited"));
    }
  }
}

TEST_CASE("an exit is noticed even while another rank is late") {
  ThreadJob job({3});
  const auto errors = job.run([&](Group& world, Engine&) {
    if (world.rank() == 0) world.barrier();
    if (world.rank() == 1) job.await_end_of(0);
  });
  CHECK(errors[0].c_str() == Contains("rank 2 on h0 has exited"));
}

TEST_CASE("an aborted job fails every waiter, in every group, and all later calls") {
  ThreadJob job({2, 1});
  std::latch started(3);
  job.run([&](Group& world, Engine&) {
    Group part = world.split(0);
    if (world.rank() == 1) {
      started.arrive_and_wait();
      job.abort("rank 1 on h0 exited with code 7");
      return job.await_end_of(0), job.await_end_of(2);
    }
    Floats values(1000), message(1);
    Handle handles[] = {world.async().all_reduce(values, Op::sum), part.async().barrier(),
                        world.async().receive(message, 1)};
    CHECK_FALSE(handles[0].wait_for(std::chrono::milliseconds(1)));
    started.count_down();
    const std::string first = error_of([&] { handles[1].wait(); });
    CHECK(first.c_str() == Contains("exited with code 7"));
    for (Handle& handle : handles) CHECK(error_of([&] { handle.wait(); }) == first);
    CHECK(error_of([&] { part.barrier(); }) == first);
  });
}

TEST_CASE("an interrupt check ends any wait with its own exception") {
  const std::function<void(Group&)> waits[] = {
      [](Group& world) { world.barrier(); }, [](Group& world) { world.receive(Floats(1), 1); },
      [](Group& world) { world.async().barrier().wait(); }};
  for (const auto& wait : waits) {
    ThreadJob job({2});
    const auto errors = job.run([&](Group& world, Engine& engine) {
      if (world.rank() == 1) return job.await_end_of(0), world.barrier();
      engine.set_interrupt_check([] { throw std::domain_error("Ctrl-C"); });
      CHECK_THROWS_AS(wait(world), std::domain_error);
      world.barrier();
    });
    for (const std::string& error : errors) {
      CHECK(error.c_str() == Contains("rank 0 on h0 was interrupted"));
    }
  }
}

TEST_CASE("leaving with an operation unfinished waits for no peer") {
  for (const bool throws : {false, true}) {
    ThreadJob job({1, 1});
    Floats values(1 << 20);
    const auto errors = job.run([&](Group& world, Engine&) {
      if (world.rank() == 1) return job.await_end_of(0);
      const Handle barrier = world.async().barrier();
      const Handle send = world.async().send(values, 1);
      if (throws) throw std::runtime_error("bad data");
    });
    CHECK(errors[0] == (throws ? "bad data" : ""));
  }
}

TEST_CASE("leaving as soon as an asynchronous transfer has finished fails nobody") {
  for (int attempt = 0; attempt < 50; ++attempt) {
    ThreadJob job({2});
    const auto errors = job.run([&](Group& world, Engine&) {
      Group alone = world.split(world.rank());
      Floats values(1);
      if (world.rank() == 0) {
        Handle sent = world.async().send(values, 1);
        // Spinning gets ahead of the library's thread on a free core, and waking on a shared one.
        while (attempt % 2 == 0 && !sent.wait_for({})) continue;
        return sent.wait();
      }
      world.receive(values, 0);
      job.await_end_of(0);
      alone.barrier();
    });
    REQUIRE(errors[1] == "");
  }
}

TEST_CASE("an interrupt check may close the worker, whose peers then hear of it") {
  ThreadJob job({1, 1});
  const auto errors = job.run([&](Group& world, Engine& engine) {
    if (world.rank() == 0) engine.set_interrupt_check([&] { engine.close(); });
    world.receive(Floats(1), 1 - world.rank());
  });
  for (const std::string& error : errors) {
    CHECK(error.c_str() == Contains("rank 0 on h0 destroyed its Worker"));
  }
}

TEST_CASE("a long wait is reported though the first rank of the host has done its part and gone") {
  const CapturedErrors captured;
  std::string line;
  ThreadJob job({3}, impatient_tuning());
  const auto errors = job.run([&](Group& world, Engine&) {
    if (world.rank() == 2) {
      job.await_end_of(0);
      line = captured.next_line();
    }
    world.broadcast(Floats(1), 0);
  });
  CHECK(errors == std::vector<std::string>(3));
  CHECK(line.starts_with("platoon: rank 1 on h0 has waited "));
  CHECK(line.ends_with(" s in broadcast(1 float32, root 0); missing: rank 2 on h0"));
}

TEST_CASE("a long wait at start-up names the rank of another host that has not joined") {
  const CapturedErrors captured;
  std::string line;
  const auto be_late = [&](int rank) {
    if (rank == 1) line = captured.next_line();
  };
  const auto errors = ThreadJob({1, 1}, impatient_tuning())
                          .run([](Group& world, Engine&) { world.barrier(); }, be_late);
  CHECK(errors == std::vector<std::string>(2));
  CHECK(line.ends_with(" s in start-up; missing: rank 1 on h1"));
}

TEST_CASE("a long wait names the missing ranks, and not those that wait in turn") {
  const CapturedErrors captured;
  std::set<std::string> lines;
  std::latch reported(1);
  const auto errors = ThreadJob({2, 1, 2}, impatient_tuning()).run([&](Group& world, Engine&) {
    if (world.rank() == 0) {
      // One line from each host.
      while (lines.size() < 3) {
        const std::string line = captured.next_line();
        if (line.ends_with(
                " s in all_reduce(5 float32, max); missing: rank 0 on h0; rank 4 on h2")) {
          lines.insert(line.substr(0, line.find(" has waited")));
        }
      }
      reported.count_down();
    }
    if (world.rank() == 4) reported.wait();
    world.all_reduce(Floats(5), Op::max);
  });
  CHECK(errors == std::vector<std::string>(5));
  CHECK(lines == std::set<std::string>{"platoon: rank 1 on h0", "platoon: rank 2 on h1",
                                       "platoon: rank 3 on h2"});
}

}  // namespace platoon::testing
