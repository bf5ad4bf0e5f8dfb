// The worker program that tests/gpu/suite runs: gpu_worker tiny|small|usual SCENARIO [ARGUMENT...].
// The first word picks the Tuning. Each scenario is a function, whose comment starts with its
// arguments. A library error is printed for the suite to judge, and the exit code stays 0.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "collectives/access.hpp"
#include "collectives/cuda/user_stream.hpp"
#include "unit/collectives/sweep.hpp"
#include "worker/worker_job.hpp"

namespace {

using namespace platoon;
using collectives::Tuning;
using collectives::cuda::UserStream;
using Arguments = std::vector<std::string>;
using Value = std::uint32_t;

// A stand-in for Worker that takes a Tuning, so that small buffers reach every path.
class TunedWorker : public Group {
 public:
  explicit TunedWorker(const Tuning& sizes)
      : Group(detail::Access::group_of(
            collectives::Communicator::join(worker::join_launched_job(), sizes))),
        tuning(sizes) {}
  TunedWorker(const TunedWorker&) = delete;
  ~TunedWorker() { detail::Access::engine_of(*this)->close(); }

  // Returns a GPU buffer of ones. It outlives the scenario, whose operations may still be running.
  Buffer make_buffer(std::size_t count) {
    std::byte* data = memory_.emplace_back(stream.allocate(count * sizeof(Value))).get();
    const std::vector<Value> ones(count, 1);
    stream.copy(data, ones.data(), count * sizeof(Value));
    return on_gpu(reinterpret_cast<Value*>(data), count, stream.get());
  }
  bool is_last() const { return rank() == size() - 1; }

  const Tuning tuning;
  const UserStream stream{worker::device_index()};

 private:
  std::vector<std::shared_ptr<std::byte>> memory_;
};

// SEED CASES: runs the random cases of sweep.hpp on GPU buffers.
void sweep(TunedWorker& worker, const Arguments& arguments) {
  const UserStream& stream = worker.stream;
  const testing::Sweep::Gpu gpu{stream.get(), [&](void* to, const void* from, std::size_t bytes) {
                                  stream.copy(to, from, bytes);
                                }};
  testing::Sweep{std::stoull(arguments.at(0)), std::stoi(arguments.at(1)), worker.tuning,
                 [&](std::size_t bytes) { return stream.allocate(bytes); }, gpu}
      .run(worker);
  std::cout << "right\n";
}

Buffer part_of(const Buffer& buffer, std::size_t first, std::size_t count) {
  Value* data = static_cast<Value*>(buffer.data()) + first;
  return buffer.is_on_gpu() ? on_gpu(data, count, buffer.stream()) : Buffer(std::span(data, count));
}

// Each step adds fresh values to the last one's result, and runs an operation on that in place.
// `memory` holds the state, the fresh values, and then every step's result.
void run_chain(std::vector<Group>& groups, const Buffer& memory, std::size_t count,
               std::uint64_t seed, const auto& copy) {
  std::mt19937_64 random(seed);
  for (std::size_t result = 2 * count; result < memory.count(); result += count) {
    Group& group = groups[random() % groups.size()];
    const std::size_t most = random() % 2 == 0 ? count : count / 32;
    const std::size_t block = 1 + random() % (most / groups[0].size());
    const Buffer all = part_of(memory, 0, block * group.size());
    const Buffer mine = part_of(all, block * group.rank(), block);
    copy(part_of(memory, 0, block), part_of(memory, count + random() % (count - block), block));
    switch (random() % 6) {
        // clang-format off
      case 0: group.broadcast(all, static_cast<int>(result / count % group.size())); break;
      case 1: group.all_gather(mine, all); break;
      case 2: group.reduce_scatter(all, mine, Op::sum); break;
      case 3: group.all_to_all(all, all); break;
      default: group.all_reduce(all, Op::sum);
        // clang-format on
    }
    copy(part_of(memory, result, count), part_of(memory, 0, count));
  }
}

// SEED STEPS: mixes operations of several groups with the caller's own copies, with no wait between
// them, and expects the same results as in host memory.
void chain(TunedWorker& worker, const Arguments& arguments) {
  const std::uint64_t seed = std::stoull(arguments.at(0));
  const std::size_t count = worker.tuning.gpu_slot_bytes;
  std::vector<Group> groups = {worker, worker.split(worker.rank() / 2),
                               worker.split(worker.rank() % 2)};
  std::vector<Value> expected((2 + std::stoul(arguments.at(1))) * count);
  std::generate(expected.begin(), expected.end(), std::minstd_rand(1 + worker.rank()));
  const Buffer memory = worker.make_buffer(expected.size());
  worker.stream.copy(memory.data(), expected.data(), memory.bytes());

  run_chain(groups, expected, count, seed, [](const Buffer& to, const Buffer& from) {
    std::copy_n(static_cast<Value*>(from.data()), from.count(), static_cast<Value*>(to.data()));
  });
  run_chain(groups, memory, count, seed, [&](const Buffer& to, const Buffer& from) {
    worker.stream.copy(to.data(), from.data(), from.bytes());
  });
  std::vector<Value> found(expected.size());
  worker.stream.copy(found.data(), memory.data(), memory.bytes());
  std::cout << (found == expected ? "right\n" : "wrong\n");
}

// Prints the error that ends `work`, once the caller's stream has been released.
void expect_failure(TunedWorker& worker, const Buffer& buffer, const auto& work) {
  // The launcher stops a job that has lost a worker, and the others must live to say what they saw.
  std::signal(SIGTERM, SIG_IGN);
  std::string first;
  try {
    work();
    worker.async().all_reduce(buffer, Op::sum).wait();
  } catch (const Error& error) {
    first = error.what();
  }
  try {
    worker.stream.synchronize();
  } catch (const std::runtime_error& error) {
    std::cerr << error.what() << "\n";
  }
  try {
    worker.all_reduce(buffer, Op::sum);
  } catch (const Error& error) {
    if (first == error.what()) throw;
  }
  std::cout << "a later call did not fail alike\n";
}

// count|memory|operation: what differs on the last rank, in the second call.
void mismatch(TunedWorker& worker, const Arguments& arguments) {
  const Buffer buffer = worker.make_buffer(100000);
  std::vector<Value> on_host(buffer.count());
  const Buffer odd = arguments.at(0) == "count" ? part_of(buffer, 0, 5) : Buffer(on_host);
  expect_failure(worker, buffer, [&] {
    worker.all_reduce(buffer, Op::sum);
    if (arguments.at(0) != "operation")
      return worker.all_reduce(worker.is_last() ? odd : buffer, Op::sum);
    worker.is_last() ? worker.broadcast(buffer, 0) : worker.reduce(buffer, buffer, Op::sum, 0);
  });
}

// The last rank's count differs, and the program then ends without another call.
void mismatch_at_exit(TunedWorker& worker, const Arguments& /*arguments*/) {
  const Buffer buffer = worker.make_buffer(100);
  worker.async().all_reduce(buffer, Op::sum).wait();
  worker.all_reduce(part_of(buffer, 0, worker.is_last() ? 5 : 100), Op::sum);
}

// exit|kill: the last rank leaves, with no destructor run, while the others' streams wait for it.
void leave(TunedWorker& worker, const Arguments& arguments) {
  const Buffer buffer = worker.make_buffer(10000);
  expect_failure(worker, buffer, [&] {
    worker.async().all_reduce(buffer, Op::sum).wait();
    for (int call = 0; call < (worker.is_last() ? 3 : 20); ++call)
      worker.all_reduce(buffer, Op::sum);
    if (!worker.is_last()) return;
    if (arguments.at(0) == "kill") std::raise(SIGKILL);
    ::_exit(0);
  });
}

// Rank 1 of two exits while rank 0 is blocked in the driver, waiting for its stream.
void leave_in_driver(TunedWorker& worker, const Arguments& /*arguments*/) {
  const Buffer buffer = worker.make_buffer(100);
  std::array<int, 1> all_are_queued{};
  expect_failure(worker, buffer, [&] {
    worker.async().all_reduce(buffer, Op::sum).wait();
    if (worker.is_last()) worker.receive(all_are_queued, 0);
    for (int call = 0; call < (worker.is_last() ? 9 : 10); ++call)
      worker.all_reduce(buffer, Op::sum);
    if (!worker.is_last()) worker.send(all_are_queued, 1);
    worker.stream.synchronize();
    if (worker.is_last()) ::_exit(0);
  });
}

// The last rank is killed when the others are about to use NCCL for a new kind of call.
void leave_unconnected(TunedWorker& worker, const Arguments& /*arguments*/) {
  const Buffer buffer = worker.make_buffer(100);
  expect_failure(worker, buffer, [&] {
    worker.async().all_reduce(buffer, Op::sum).wait();
    if (worker.is_last()) std::raise(SIGKILL);
    worker.broadcast(buffer, 0);
  });
}

// Rank 1 is killed while rank 0's messages to it are under way.
void leave_message(TunedWorker& worker, const Arguments& /*arguments*/) {
  constexpr int kMessages = 6;
  const Buffer buffer = worker.make_buffer(10000);
  Group pair = worker.split(worker.rank() / 2);
  worker.barrier();
  if (worker.rank() > 1) return;
  expect_failure(worker, buffer, [&] {
    for (int i = 0; i < kMessages && worker.rank() == 0; ++i) pair.send(buffer, 1);
    if (worker.rank() == 0) return;
    std::vector<Handle> receives(kMessages - 1);
    for (Handle& receive : receives) receive = pair.async().receive(buffer, 0);
    receives[1].wait();
    std::raise(SIGKILL);
  });
}

bool passes_round_a_ring(TunedWorker& worker) {
  const int from = (worker.rank() + worker.size() - 1) % worker.size();
  std::vector<Value> values(3000, worker.rank());
  const Buffer mine = worker.make_buffer(values.size());
  const Buffer theirs = worker.make_buffer(values.size());
  worker.stream.copy(mine.data(), values.data(), mine.bytes());
  Handle send = worker.async().send(mine, (worker.rank() + 1) % worker.size());
  worker.receive(theirs, from);
  send.wait();
  worker.stream.copy(values.data(), theirs.data(), theirs.bytes());
  return values == std::vector<Value>(values.size(), from);
}

void ring(TunedWorker& worker, const Arguments& /*arguments*/) {
  std::cout << (passes_round_a_ring(worker) ? "right\n" : "wrong\n");
}

// [ahead]: interleaves messages from rank 0 to rank 1 with collectives, in every order that works
// with one hardware queue. `ahead` adds the orders in which a collective must return before the
// peers have joined it, which are impossible on paths where the CPU waits.
void messages(TunedWorker& worker, const Arguments& arguments) {
  constexpr std::size_t kCount = 3000;
  const int rank = worker.rank();
  const int size = worker.size();
  const Buffer mine = worker.make_buffer(kCount);
  const Buffer theirs = worker.make_buffer(kCount);
  const Buffer total = worker.make_buffer(kCount);
  const Buffer spare = worker.make_buffer(kCount);
  Group signals = worker.split(0);
  bool is_right = true;
  const auto fill = [&](const Buffer& buffer, int value) {
    worker.stream.copy(buffer.data(), std::vector<Value>(kCount, value).data(), buffer.bytes());
  };
  const auto expect = [&](const Buffer& buffer, int value) {
    std::vector<Value> found(kCount);
    worker.stream.copy(found.data(), buffer.data(), buffer.bytes());
    is_right &= found == std::vector<Value>(kCount, value);
  };
  const auto round = [&](int number, const auto& sender, const auto& receiver) {
    fill(mine, number);
    fill(total, 1);
    rank == 0 ? sender() : rank == 1 ? receiver() : worker.all_reduce(total, Op::sum);
    expect(total, size);
    if (rank == 1) expect(theirs, number);
  };
  const auto send_first = [&] {
    Handle send = worker.async().send(mine, 1);
    worker.all_reduce(total, Op::sum);
    send.wait();
  };
  const auto receive_then_reduce = [&] {
    worker.receive(theirs, 0);
    worker.all_reduce(total, Op::sum);
  };
  const auto send_then_reduce = [&] {
    worker.send(mine, 1);
    worker.all_reduce(total, Op::sum);
  };
  worker.all_reduce(total, Op::sum);
  round(2, send_first, receive_then_reduce);
  round(3, send_then_reduce, [&] {
    Handle receive = worker.async().receive(theirs, 0);
    worker.all_reduce(total, Op::sum);
    receive.wait();
  });

  std::array<int, 1> has_returned{};
  const auto send_first_and_say_so = [&] {
    Handle send = worker.async().send(mine, 1);
    Handle sum = worker.async().all_reduce(total, Op::sum);
    signals.send(has_returned, 1);
    send.wait();
    sum.wait();
  };
  const auto receive_late = [&] {
    signals.receive(has_returned, 0);
    receive_then_reduce();
  };
  const auto send_two_then_reduce = [&] {
    worker.send(total, 1);
    send_then_reduce();
  };
  const auto reduce_then_receive_two = [&] {
    worker.all_reduce(total, Op::sum);
    Handle first = worker.async().receive(spare, 0);
    worker.receive(theirs, 0);
    first.wait();
  };
  if (!arguments.empty()) {
    round(4, send_first_and_say_so, receive_late);
    round(5, send_two_then_reduce, reduce_then_receive_two);
  }

  // Small sends need no receive to have started.
  worker.send(part_of(mine, 0, 10), (rank + 1) % size);
  worker.receive(part_of(spare, 0, 10), (rank + size - 1) % size);

  std::cout << (is_right && passes_round_a_ring(worker) ? "right\n" : "wrong\n");
}

// Closes the worker after an error. It exits without freeing its own GPU memory, because that would
// wait for every stream.
void close_after_error(TunedWorker& worker, const Arguments& /*arguments*/) {
  try {
    worker.all_reduce(worker.make_buffer(100), Op::sum);
  } catch (const Error& error) {
    detail::Access::engine_of(worker)->close();
    std::cout << "error: " << error.what() << "\n" << std::flush;
  }
  ::_exit(0);
}

// host|other-gpu: where the last rank's buffer really is.
void misplace(TunedWorker& worker, const Arguments& arguments) {
  const Buffer buffer = worker.make_buffer(100);
  std::vector<Value> on_host(buffer.count());
  const auto elsewhere = arguments.at(0) == "host" ? nullptr : UserStream(0).allocate(400);
  Value* wrong = elsewhere ? reinterpret_cast<Value*>(elsewhere.get()) : on_host.data();
  expect_failure(worker, buffer, [&] {
    worker.all_reduce(worker.is_last() ? on_gpu(wrong, buffer.count()) : buffer, Op::sum);
  });
}

// All-reduces on the default stream, before and after a forked child exits, as a data loader's
// does.
void sum(TunedWorker& worker, const Arguments& /*arguments*/) {
  Value* data = static_cast<Value*>(worker.make_buffer(1000).data());
  worker.stream.synchronize();
  worker.all_reduce(on_gpu(data, 1000), Op::sum);
  const pid_t child = ::fork();
  if (child == 0) std::exit(0);
  int status = -1;
  ::waitpid(child, &status, 0);
  worker.async().all_reduce(on_gpu(data, 1000), Op::sum).wait();
  Value last = 0;
  worker.stream.copy(&last, data + 999, sizeof last);
  std::cout << (status == 0 && std::cmp_equal(last, worker.size() * worker.size()) ? "right\n"
                                                                                   : "wrong\n");
}

Tuning scaled(std::size_t slot_bytes) {
  return {.gpu_slot_bytes = slot_bytes,
          .gpu_one_shot_bytes = slot_bytes / 4,
          .gpu_work_bytes = 2 * slot_bytes,
          .gpu_eager_bytes = slot_bytes / 8,
          .gpu_message_timeout = std::chrono::milliseconds(200)};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::map<std::string, Tuning> tunings = {
        {"tiny", scaled(4 << 10)}, {"small", scaled(64 << 10)}, {"usual", Tuning()}};
    const std::map<std::string, void (*)(TunedWorker&, const Arguments&)> scenarios = {
        {"sweep", sweep},
        {"chain", chain},
        {"mismatch", mismatch},
        {"leave", leave},
        {"misplace", misplace},
        {"mismatch-at-exit", mismatch_at_exit},
        {"sum", sum},
        {"messages", messages},
        {"ring", ring},
        {"close-after-error", close_after_error},
        {"leave-in-driver", leave_in_driver},
        {"leave-message", leave_message},
        {"leave-unconnected", leave_unconnected}};
    const Arguments words(argv + 1, argv + argc);
    TunedWorker worker(tunings.at(words.at(0)));
    scenarios.at(words.at(1))(worker, {words.begin() + 2, words.end()});
  } catch (const Error& error) {
    std::cout << "error: " << error.what() << "\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
  return 0;
}
