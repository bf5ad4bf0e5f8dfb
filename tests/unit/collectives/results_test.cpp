// Tests that the kernels and the collectives give the right results, on one host and across
// several.

#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include <doctest/doctest.h>

#include "collectives/elements/half.hpp"
#include "collectives/elements/reduction.hpp"
#include "collectives/in_host/copier.hpp"
#include "unit/collectives/reference.hpp"
#include "unit/collectives/sweep.hpp"
#include "unit/collectives/thread_job.hpp"

namespace platoon::testing {
namespace {

using collectives::Engine;
using collectives::InstructionSet;
using collectives::Reduction;

void run_cleanly(const std::vector<int>& layout, const ThreadJob::Body& body,
                 const collectives::Tuning& tuning = tiny_tuning()) {
  for (const std::string& error : ThreadJob(layout, tuning).run(body)) CHECK(error == "");
}

void sweep(const std::vector<int>& layout, std::uint64_t seed, int cases) {
  run_cleanly(layout, [&](Group& world, Engine& engine) {
    const auto allocate = [&](std::size_t bytes) { return engine.context().heap.allocate(bytes); };
    Sweep{seed, cases, tiny_tuning(), allocate}.run(world);
  });
}

std::vector<InstructionSet> instruction_sets() {
  return {InstructionSet::baseline, collectives::best_instruction_set()};
}

template <class T>
std::byte* bytes_of(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

void check_kernel(DataType type, Op op, InstructionSet set) {
  // Enough elements for several vectors and a tail, whatever the type.
  constexpr std::size_t kCount = 131;
  std::vector<Bytes> inputs;
  std::vector<const std::byte*> sources;
  for (int ranks = 1; ranks <= 8; ++ranks) {
    sources.push_back(inputs.emplace_back(random_elements(type, kCount, ranks)).data());
    const Bytes expected = reference_reduction(type, op, inputs);
    Bytes result(expected.size());
    Reduction(type, op, ranks, set)(result.data(), sources, result.size());
    std::size_t wrong = 0;
    for (std::size_t at = 0; at < result.size(); at += size_of(type)) {
      wrong += !same_element(type, op, &result[at], &expected[at]);
    }
    CHECK_MESSAGE(wrong == 0, "type ", int(type), " op ", int(op), " ranks ", ranks);
  }
}

// Checks that every value converts to float and back unchanged, and that a midpoint between two
// neighbours rounds to the even one.
template <class Half>
void check_conversions(Half (*narrow)(float), int fraction_bits) {
  int wrong = 0;
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const double exact = decode_half(bits, fraction_bits);
    const float value = collectives::to_float(Half{static_cast<std::uint16_t>(bits)});
    if (std::isnan(exact)) {
      wrong += !std::isnan(value) || !std::isnan(decode_half(narrow(value).bits, fraction_bits));
      continue;
    }
    wrong += value != exact || narrow(value).bits != bits;
    if (std::isinf(exact)) continue;
    double next = decode_half(bits + 1, fraction_bits);
    if (std::isinf(next)) next = 2 * exact - decode_half(bits - 1, fraction_bits);
    const auto middle = static_cast<float>((exact + next) / 2);
    wrong += narrow(middle).bits != bits + bits % 2;
    wrong += narrow(std::nextafter(middle, 0.0F)).bits != bits;
    wrong += narrow(std::nextafter(middle, middle * INFINITY)).bits != bits + 1;
  }
  CHECK(wrong == 0);
}

}  // namespace

TEST_CASE("every kernel of every instruction set matches the reference") {
  for (const InstructionSet set : instruction_sets()) {
    for (int i = 0; i < kDataTypes * kOps; ++i) {
      const auto type = static_cast<DataType>(i / kOps);
      const auto op = static_cast<Op>(i % kOps);
      if (is_defined(type, op)) check_kernel(type, op, set);
    }
  }
}

TEST_CASE("16-bit floating-point conversions are exact, and round to nearest even") {
  check_conversions(collectives::to_float16, 10);
  check_conversions(collectives::to_bfloat16, 7);
}

TEST_CASE("instruction sets round alike") {
  std::mt19937 random(1);
  std::vector<std::uint16_t> left(1 << 14), right(1 << 14);
  // Clearing a bit of every exponent leaves out NaNs, whose payloads may differ.
  for (auto* values : {&left, &right}) {
    for (std::uint16_t& value : *values) value = random() & 0xbfff;
  }
  for (int i = static_cast<int>(DataType::float16) * kOps; i < kDataTypes * kOps; ++i) {
    const auto type = static_cast<DataType>(i / kOps);
    const auto op = static_cast<Op>(i % kOps);
    if (!is_defined(type, op)) continue;
    std::vector<Bytes> results;
    for (const InstructionSet set : instruction_sets()) {
      Bytes& result = results.emplace_back(2 * left.size());
      Reduction(type, op, 3, set)(result.data(), bytes_of(left), bytes_of(right), result.size());
    }
    CHECK_MESSAGE((results[0] == results[1]), "type ", int(type), " op ", int(op));
  }
}

TEST_CASE("a NaN on either side wins a min and a max") {
  std::vector<float> numbers(33, 1), nans(33, NAN), result(33);
  for (const InstructionSet set : instruction_sets()) {
    for (const Op op : {Op::min, Op::max}) {
      for (int side = 0; side < 2; ++side, numbers.swap(nans)) {
        Reduction(DataType::float32, op, 2, set)(bytes_of(result), bytes_of(numbers),
                                                 bytes_of(nans), 33 * sizeof(float));
        CHECK((std::isnan(result.front()) && std::isnan(result.back())));
      }
    }
  }
}

TEST_CASE("every way to copy moves just its bytes, at any alignment") {
  constexpr std::size_t kLarge = collectives::Copier::kMinStreamedBytes;
  const Bytes source = random_elements(DataType::uint8, 2 * kLarge, 1);
  collectives::Copier copier;
  for (const std::size_t bytes : std::vector<std::size_t>{0, 1, 63, 64, 200, kLarge, kLarge + 65}) {
    for (std::size_t offset = 0; offset <= 64; ++offset) {
      Bytes expected(bytes + 128), streamed(expected), copied(expected);
      std::copy_n(&source[3 * offset], bytes, &expected[offset]);
      collectives::stream_bytes(&streamed[offset], &source[3 * offset], bytes);
      copier(&copied[offset], &source[3 * offset], bytes);
      CHECK_MESSAGE((streamed == expected && copied == expected), bytes, " bytes at ", offset);
    }
  }
}

TEST_CASE("every operation matches the reference on one host") {
  for (int workers = 1; workers <= 8; ++workers) {
    CAPTURE(workers);
    sweep({workers}, workers, 1400 / workers);
  }
}

TEST_CASE("every operation matches the reference across hosts") {
  const std::vector<std::vector<int>> layouts = {
      {1, 1}, {2, 2}, {1, 1, 1}, {3, 2}, {1, 2, 4}, {2, 3, 2}, {1, 1, 1, 1}, {2, 1, 1, 1, 1, 2}};
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    CAPTURE(index);
    sweep(layouts[index], 100 + index, 210);
  }
}

TEST_CASE("all ranks get the same bits, run after run, from ordinary and allocated memory") {
  for (const std::vector<int>& layout : {std::vector{5}, {2, 3, 2}}) {
    for (const std::size_t count : {7, 3001}) {
      std::mutex mutex;
      std::vector<std::vector<float>> results;
      for (const bool allocated : {false, true}) {
        run_cleanly(layout, [&](Group& world, Engine& engine) {
          std::vector<float> plain(count);
          const SharedArray<float> shared(engine.context().heap.allocate(4 * count), count);
          const std::span<float> values = allocated ? std::span<float>(shared) : plain;
          std::mt19937 random(world.rank());
          for (float& value : values) value = std::cauchy_distribution<float>()(random);
          world.all_reduce(values, Op::sum);
          const std::lock_guard lock(mutex);
          results.emplace_back(values.begin(), values.end());
        });
      }
      CHECK(std::count(results.begin(), results.end(), results[0]) == std::ssize(results));
    }
  }
}

TEST_CASE("blocks are staged if the kernel cannot read one member's input") {
  run_cleanly({2}, [](Group& world, Engine&) {
    // The kernel lends no page of a mapping that is only writable, though its owner can read it.
    constexpr std::size_t kCount = 256;
    void* page = ::mmap(nullptr, 4096, world.rank() == 0 ? PROT_WRITE : PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::span sent(static_cast<int*>(page), kCount);
    std::vector<int> received(kCount);
    for (int call = 0; call < 2; ++call) {
      std::ranges::fill(sent, 10 * call + world.rank() + 1);
      world.all_to_all(sent, received);
      CHECK(received.front() == 10 * call + 1);
      CHECK(received.back() == 10 * call + 2);
    }
    ::munmap(page, 4096);
  });
}

TEST_CASE("an average of large float16 values does not overflow on the way") {
  for (const std::vector<int>& layout : {std::vector{4}, {2, 1, 1}}) {
    run_cleanly(layout, [](Group& world, Engine&) {
      for (const std::size_t count : {1, 1000}) {
        std::vector<Float16> values(count, collectives::to_float16(60000));
        world.all_reduce(values, Op::average);
        CHECK(collectives::to_float(values.back()) == 60000);
      }
    });
  }
}

TEST_CASE("split orders by key, then by rank, and its groups can be split again") {
  run_cleanly({2, 4}, [](Group& world, Engine&) {
    const int rank = world.rank();
    Group half = world.split(rank % 2, rank < 2);
    std::vector<int> members(half.size());
    half.all_gather(std::span(&rank, 1), members);
    CHECK(members == (rank % 2 == 0 ? std::vector{2, 4, 0} : std::vector{3, 5, 1}));
    if (rank % 2 == 0) CHECK(half.split(rank).size() == 1);
    // The halves have now made different numbers of groups.
    int sum = rank;
    world.split(0).all_reduce(std::span(&sum, 1), Op::sum);
    CHECK(sum == 15);
  });
}

TEST_CASE("asynchronous operations finish, in order, while their caller is elsewhere") {
  ThreadJob job({2, 1});
  const auto errors = job.run([&](Group& world, Engine&) {
    std::vector<int> values(5000, 1);
    std::vector<Handle> handles(3);
    for (Handle& handle : handles) handle = world.async().all_reduce(values, Op::sum);
    if (world.rank() == 0) job.await_end_of(2);
    handles.back().wait();
    CHECK(handles.front().wait_for({}));
    CHECK(std::count(values.begin(), values.end(), 27) == 5000);
  });
  CHECK(errors == std::vector<std::string>(3));
}

TEST_CASE("threads of one worker can send and receive at once") {
  for (const std::vector<int>& layout : {std::vector{2}, {1, 1}}) {
    run_cleanly(layout, [](Group& world, Engine&) {
      const int peer = 1 - world.rank();
      const std::jthread sender([&] {
        for (int i = 0; i < 100; ++i) world.send(std::vector<int>(700, i + peer), peer);
      });
      std::vector<int> received(700);
      for (int i = 0; i < 100; ++i) {
        world.receive(received, peer);
        CHECK(received.back() == i + world.rank());
      }
    });
  }
}

TEST_CASE("memory that is freed and allocated again is zero") {
  run_cleanly({1}, [](Group&, Engine& engine) {
    auto& heap = engine.context().heap;
    const auto kept = heap.allocate(1);
    std::memset(heap.allocate(10000).get(), 1, 10000);
    const SharedArray<char> again(heap.allocate(10000), 10000);
    CHECK(std::count(again.begin(), again.end(), 0) == 10000);
    CHECK_THROWS_WITH(heap.allocate(std::size_t{1} << 60), doctest::Contains("cannot allocate"));
  });
}

}  // namespace platoon::testing
