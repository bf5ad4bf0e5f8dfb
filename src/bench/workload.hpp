#pragma once

// One rank's buffers for one operation at one size. A Workload fills them with known values, and
// checks the operation's result.

#include <cstddef>
#include <vector>

#include <platoon/buffer.hpp>

#include "bench/memory.hpp"
#include "bench/options.hpp"

namespace platoon::bench {

class Workload {
 public:
  // `bytes` is rounded down to whole elements for each rank, and up to at least one.
  Workload(Memory& memory, const Options& options, Operation operation, std::size_t bytes, int rank,
           int ranks);

  Operation operation() const { return operation_; }
  bool grouped() const { return grouped_; }
  // There is one input and one output, unless the call is grouped. A broadcast's input is its
  // output.
  const std::vector<ConstBuffer>& inputs() const { return inputs_; }
  const std::vector<Buffer>& outputs() const { return outputs_; }
  // The number of elements, and of bytes, in the larger of an input and an output.
  std::size_t count() const;
  std::size_t bytes() const { return count() * size_of(type_); }

  // Writes the inputs, and fills the outputs with a value that no correct result has.
  void fill();
  // Checks the outputs. Exactly one call must have run since `fill`.
  std::size_t count_wrong_elements(int root);

 private:
  using Bytes = std::vector<std::byte>;

  bool reduces() const;
  int input_value(int rank, std::size_t position) const;
  int expected_value(int root, std::size_t block, std::size_t position) const;
  // The data repeats with a short period, so that large buffers are quick to fill and check.
  template <class Value>
  Bytes make_period(const Value& value_at) const;
  void repeat(const Buffer& buffer, const Bytes& period);

  Memory& memory_;
  const Operation operation_;
  const DataType type_;
  const bool grouped_;
  const int rank_;
  const int ranks_;
  std::size_t block_count_;
  std::vector<OwnedBuffer> owned_;
  std::vector<Buffer> writable_inputs_;
  std::vector<ConstBuffer> inputs_;
  std::vector<Buffer> outputs_;
};

}  // namespace platoon::bench
