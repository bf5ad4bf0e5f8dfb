// The worker program of tests/system/test_collectives.py: collectives_worker SCENARIO
// [ARGUMENT...]. Each scenario is a function, whose comment starts with its arguments. A library
// error is printed for the test to judge, and the exit code stays 0.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include <platoon/worker.hpp>

#include "unit/collectives/sweep.hpp"

namespace {

using platoon::Op;
using platoon::Worker;
using Arguments = std::vector<std::string>;

// SEED CASES: runs the random cases of sweep.hpp.
void sweep(Worker& worker, const Arguments& arguments) {
  const auto allocate = [&](std::size_t bytes) {
    return worker.allocate(bytes, platoon::DataType::uint8);
  };
  platoon::testing::Sweep{std::stoull(arguments.at(0)), std::stoi(arguments.at(1)), {}, allocate}
      .run(worker);
  std::cout << "right\n";
}

void introduce(Worker& worker, const Arguments& /*arguments*/) {
  const platoon::SharedArray<int> ranks = worker.allocate<int>(10000);
  std::fill(ranks.begin(), ranks.end(), worker.global_rank() + 1);
  worker.async().all_reduce(ranks, Op::sum).wait();
  std::cout << worker.global_rank() << "/" << worker.global_size() << " " << worker.local_rank()
            << "/" << worker.local_size() << " sum " << ranks[9999] << "\n";
}

// COUNT: the last rank has one element more.
void mismatch(Worker& worker, const Arguments& arguments) {
  const std::size_t extra = worker.rank() == worker.size() - 1 ? 1 : 0;
  worker.all_reduce(std::vector<float>(std::stoul(arguments.at(0)) + extra), Op::sum);
}

// exit|kill: the last rank leaves, with no destructor run, after one call of many.
void leave(Worker& worker, const Arguments& arguments) {
  // The launcher stops a job that has lost a worker, and the others must live to say what they saw.
  std::signal(SIGTERM, SIG_IGN);
  std::vector<float> values(100000);
  for (;;) {
    worker.all_reduce(values, Op::sum);
    if (worker.rank() < worker.size() - 1) continue;
    if (arguments.at(0) == "kill") std::raise(SIGKILL);
    ::_exit(0);
  }
}

// BYTES: the root's process ends right after a broadcast, and the others must still get all of it.
void broadcast_and_end(Worker& worker, const Arguments& arguments) {
  std::vector<char> bytes(std::stoul(arguments.at(0)), worker.rank() == 0 ? 1 : 0);
  worker.broadcast(bytes, 0);
  std::cout << std::count(bytes.begin(), bytes.end(), 1) << "\n";
}

// Each rank lists itself first, so the ranks disagree on the group's order.
void form_group_in_own_order(Worker& worker, const Arguments& /*arguments*/) {
  std::vector<int> ranks(worker.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::swap(ranks.front(), ranks[worker.rank()]);
  worker.group(ranks);
}

// The last rank forms the group only once there is a file named go.
void form_group_late(Worker& worker, const Arguments& /*arguments*/) {
  std::vector<int> ranks(worker.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  while (worker.rank() == ranks.back() && ::access("go", F_OK) != 0) ::usleep(10000);
  std::cout << worker.group(ranks).size() << "\n";
}

// The last rank enters the second barrier only once there is a file named go.
void enter_barrier_late(Worker& worker, const Arguments& /*arguments*/) {
  worker.barrier();
  std::cout << "met\n" << std::flush;
  while (worker.rank() == worker.size() - 1 && ::access("go", F_OK) != 0) ::usleep(10000);
  worker.barrier();
  std::cout << "met again\n";
}

// Prints how many zeros each of two arrays begins with. The second takes the first one's pages.
void allocate_twice(Worker& worker, const Arguments& /*arguments*/) {
  for (int turn = 0; turn < 2; ++turn) {
    const platoon::SharedArray<int> values = worker.allocate<int>(10000);
    std::cout << std::count(values.begin(), values.end(), 0) << "\n";
    std::fill(values.begin(), values.end(), 1);
  }
}

void fork_a_child(Worker& worker, const Arguments& /*arguments*/) {
  const platoon::SharedArray<int> values = worker.allocate<int>(10000);
  std::fill(values.begin(), values.end(), 1);
  worker.async().all_reduce(values, Op::sum).wait();
  const pid_t child = ::fork();
  // The child's error unwinds its stack, which destroys its copies of the array and the worker.
  if (child == 0) return worker.barrier();
  int status = -1;
  ::waitpid(child, &status, 0);
  worker.all_reduce(values, Op::sum);
  std::cout << "child " << status << " sum " << values[9999] << "\n";
}

// MIB: prints by how many KiB operations on buffers of that size raise the peak of memory.
void measure_memory(Worker& worker, const Arguments& arguments) {
  const auto peak = [] {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const std::size_t block = (std::stoul(arguments.at(0)) << 20) / sizeof(float) / worker.size();
  std::vector<float> in(block * worker.size(), 1), out(in);
  const std::span part = std::span(out).first(block);
  const long before = peak();
  worker.all_reduce(in, out, Op::sum);
  worker.all_reduce(out, Op::average);
  worker.broadcast(out, 0);
  worker.reduce(in, out, Op::sum, 0);
  worker.reduce_scatter(in, part, Op::sum);
  worker.all_gather(part, in);
  worker.gather(part, in, 0);
  worker.scatter(in, part, 0);
  worker.all_to_all(in, in);
  worker.all_to_all(in, out);
  std::vector<platoon::Buffer> small;
  for (std::size_t at = 0; at + 16384 <= in.size(); at += 16384) {
    small.emplace_back(std::span(in).subspan(at, 16384));
  }
  worker.grouped_all_reduce(small, Op::sum);
  // The receiver is in the library, but busy with something else, while the sender gets ahead.
  std::vector<platoon::Handle> sends;
  const int last = worker.size() - 1;
  if (worker.rank() == 0) {
    for (const platoon::Buffer& one : small) sends.push_back(worker.async().send(one, last));
  }
  for (int i = 0; i < 200; ++i) worker.barrier();
  if (worker.rank() == last) {
    for (const platoon::Buffer& one : small) worker.receive(one, 0);
  }
  for (platoon::Handle& send : sends) send.wait();
  std::cout << peak() - before << "\n";
}

// Prints the signals that have a handler, and UCX's variables.
void show_process(Worker& worker, const Arguments& /*arguments*/) {
  worker.all_reduce(std::vector<float>(1 << 20), Op::sum);
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) != 0) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
      std::cout << "signal " << signal << "\n";
    }
  }
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("UCX_")) std::cout << *variable << "\n";
  }
}

// Runs on two workers, with more than 2^32 elements, so that an offset that wrapped around would
// show.
void exceed_four_gibibytes(Worker& worker, const Arguments& /*arguments*/) {
  constexpr std::size_t kWords = (std::size_t{1} << 29) + 1001;
  std::vector<std::uint64_t> words(kWords);
  const platoon::Buffer bytes(words.data(), 8 * kWords, platoon::DataType::uint8);
  const auto fill_if = [&](const auto& is_mine) {
    for (std::size_t i = 0; i < kWords; ++i) words[i] = is_mine(i) ? i : 0;
  };
  const auto report = [&](const char* operation) {
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < kWords; ++i) wrong += words[i] != i ? 1 : 0;
    std::cout << operation << " " << wrong << " wrong\n";
  };
  const std::size_t rank = worker.rank();

  fill_if([&](std::size_t i) { return i % 2 == rank; });
  worker.all_reduce(bytes, Op::sum);
  report("all_reduce");

  fill_if([&](std::size_t) { return rank == 1; });
  worker.broadcast(bytes, 1);
  report("broadcast");

  const std::size_t counts[] = {kWords - 1, 1};
  fill_if([&](std::size_t i) { return i / counts[0] == rank; });
  worker.all_gather(std::span(words).subspan(rank * counts[0], counts[rank]), words, counts);
  report("all_gather");

  fill_if([&](std::size_t) { return rank == 0; });
  rank == 0 ? worker.send(bytes, 1) : worker.receive(bytes, 0);
  report("send");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::map<std::string, void (*)(Worker&, const Arguments&)> scenarios = {
        {"sweep", sweep},
        {"introduce", introduce},
        {"mismatch", mismatch},
        {"leave", leave},
        {"fork", fork_a_child},
        {"memory", measure_memory},
        {"process", show_process},
        {"huge", exceed_four_gibibytes},
        {"last-word", broadcast_and_end},
        {"own-order", form_group_in_own_order},
        {"late-barrier", enter_barrier_late},
        {"allocate-twice", allocate_twice},
        {"late-group", form_group_late}};
    const Arguments words(argv + 1, argv + argc);
    Worker worker;
    scenarios.at(words.at(0))(worker, {words.begin() + 1, words.end()});
  } catch (const platoon::Error& error) {
    std::cout << "error: " << error.what() << "\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
  return 0;
}
