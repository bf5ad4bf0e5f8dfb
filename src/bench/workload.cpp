#include "bench/workload.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace platoon::bench {
namespace {

// The data repeats after this many elements. It is a prime, so that no misplaced chunk looks right.
constexpr std::size_t kPeriod = 1021;
// The number of periods that are copied to or from a buffer at once.
constexpr std::size_t kPeriodsPerCopy = 64;

// Values are so small, and so few ranks add to each element, that every type holds a sum exactly.
constexpr int kValues = 15;
constexpr std::size_t kMostTerms = 8;
constexpr int kNoResult = 127;

bool has_input_per_rank(Operation operation) {
  return operation == Operation::reduce_scatter || operation == Operation::scatter ||
         operation == Operation::all_to_all;
}

bool has_output_per_rank(Operation operation) {
  return operation == Operation::all_gather || operation == Operation::gather ||
         operation == Operation::all_to_all;
}

// Returns the bits of a whole number from 1 to 127 in this type, in the low bytes.
std::uint64_t encode(int value, DataType type) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  switch (type) {
    case DataType::float16:
      return (single >> 13) - ((127 - 15) << 10);
    case DataType::bfloat16:
      return single >> 16;
    case DataType::float32:
      return single;
    case DataType::float64:
      return std::bit_cast<std::uint64_t>(static_cast<double>(value));
    default:
      return value;
  }
}

}  // namespace

Workload::Workload(Memory& memory, const Options& options, Operation operation, std::size_t bytes,
                   int rank, int ranks)
    : memory_(memory),
      operation_(operation),
      type_(options.type),
      grouped_(options.grouped > 0),
      rank_(rank),
      ranks_(ranks) {
  const std::size_t in_blocks = has_input_per_rank(operation) ? ranks : 1;
  const std::size_t out_blocks = has_output_per_rank(operation) ? ranks : 1;
  block_count_ = std::max<std::size_t>(1, bytes / size_of(type_) / std::max(in_blocks, out_blocks));
  const auto allocate = [&](std::size_t blocks) {
    return owned_.emplace_back(memory.allocate(blocks * block_count_, type_)).buffer;
  };
  const bool in_place = options.in_place || operation == Operation::broadcast;
  for (std::size_t i = 0; i < std::max<std::size_t>(options.grouped, 1); ++i) {
    writable_inputs_.push_back(allocate(in_blocks));
    outputs_.push_back(in_place ? writable_inputs_.back() : allocate(out_blocks));
  }
  inputs_.assign(writable_inputs_.begin(), writable_inputs_.end());
}

std::size_t Workload::count() const { return std::max(inputs_[0].count(), outputs_[0].count()); }

bool Workload::reduces() const {
  return operation_ == Operation::all_reduce || operation_ == Operation::reduce_scatter ||
         operation_ == Operation::reduce;
}

// Callers add a buffer's index to `position`, so that the buffers of a grouped call differ.
int Workload::input_value(int rank, std::size_t position) const {
  position %= kPeriod;
  if (reduces() && (position + rank) % ranks_ >= kMostTerms) return 0;
  return 1 + static_cast<int>((position * (position + rank) % kPeriod + rank) % kValues);
}

int Workload::expected_value(int root, std::size_t block, std::size_t position) const {
  if (has_input_per_rank(operation_)) position += rank_ * block_count_;
  if (has_output_per_rank(operation_)) return input_value(static_cast<int>(block), position);
  if (!reduces()) return input_value(root, position);
  int sum = 0;
  for (int rank = 0; rank < ranks_; ++rank) sum += input_value(rank, position);
  return sum;
}

template <class Value>
Workload::Bytes Workload::make_period(const Value& value_at) const {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t element = size_of(type_);
  Bytes bytes(std::min(count(), kPeriod * kPeriodsPerCopy) * element);
  const std::size_t period = std::min(bytes.size(), kPeriod * element);
  for (std::size_t at = 0; at < period; at += element) {
    const int value = value_at(at / element);
    const std::uint64_t bits = value == 0 ? 0 : encode(value, type_);
    std::memcpy(&bytes[at], &bits, element);
  }
  for (std::size_t at = period; at < bytes.size(); at += period) {
    std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
  }
  return bytes;
}

void Workload::repeat(const Buffer& buffer, const Bytes& period) {
  for (std::size_t at = 0; at < buffer.bytes(); at += period.size()) {
    memory_.write(buffer, at, {period.data(), std::min(period.size(), buffer.bytes() - at)});
  }
}

void Workload::fill() {
  const Bytes no_result = make_period([](std::size_t) { return kNoResult; });
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    repeat(outputs_[index], no_result);
    repeat(writable_inputs_[index],
           make_period([&](std::size_t at) { return input_value(rank_, index + at); }));
  }
}

std::size_t Workload::count_wrong_elements(int root) {
  const bool root_only = operation_ == Operation::reduce || operation_ == Operation::gather;
  if (root_only && rank_ != root) return 0;
  const std::size_t element = size_of(type_);
  const std::size_t block_bytes = block_count_ * element;
  std::size_t wrong = 0;
  Bytes found;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    for (std::size_t block = 0; block * block_bytes < outputs_[index].bytes(); ++block) {
      const Bytes expected =
          make_period([&](std::size_t at) { return expected_value(root, block, index + at); });
      for (std::size_t start = 0; start < block_bytes; start += expected.size()) {
        found.resize(std::min(expected.size(), block_bytes - start));
        memory_.read(outputs_[index], block * block_bytes + start, found);
        if (std::memcmp(found.data(), expected.data(), found.size()) == 0) continue;
        for (std::size_t at = 0; at < found.size(); at += element) {
          wrong += std::memcmp(&found[at], &expected[at], element) != 0 ? 1 : 0;
        }
      }
    }
  }
  return wrong;
}

}  // namespace platoon::bench
