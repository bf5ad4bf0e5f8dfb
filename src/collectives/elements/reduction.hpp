#pragma once

// Element-wise reductions of arrays in host memory, with a vectorised kernel for each type and
// operator.

#include <cstddef>
#include <span>

#include <platoon/types.hpp>

namespace platoon::collectives {

enum class InstructionSet { baseline, avx2 };

InstructionSet best_instruction_set();

// One operator on one type. Every instruction set gives the same values. The 16-bit floating-point
// types are accumulated in 32 bits.
class Reduction {
 public:
  using Sources = std::span<const std::byte* const>;
  using Kernel = void (*)(std::byte* out, Sources sources, std::size_t bytes, int divisor);

  // An average divides by `ranks`.
  Reduction(DataType type, Op op, int ranks, InstructionSet set = best_instruction_set());

  // out = sources[0] op sources[1] op ..., from the left. `out` may be one of the sources.
  void operator()(std::byte* out, Sources sources, std::size_t bytes) const {
    kernel_(out, sources, bytes, divisor_);
  }
  void operator()(std::byte* out, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const;
  // Reduces a single source. That is a copy, unless the reduction divides.
  void operator()(std::byte* out, const std::byte* only, std::size_t bytes) const;

  // An algorithm that reduces in several steps uses these three, so that an average divides exactly
  // once. It divides in the last step, for accuracy, except in float16, whose range is so small
  // that a sum of undivided partial results could overflow.
  Reduction first_step() const { return dividing_if(type_ == DataType::float16); }
  Reduction middle_step() const { return dividing_if(false); }
  Reduction last_step() const { return dividing_if(type_ != DataType::float16); }
  bool divides() const { return divisor_ > 1; }

  DataType type() const { return type_; }
  Op op() const { return op_; }
  int divisor() const { return divisor_; }

 private:
  Reduction dividing_if(bool divides) const;

  Kernel kernel_;
  int divisor_;
  DataType type_;
  Op op_;
};

}  // namespace platoon::collectives
