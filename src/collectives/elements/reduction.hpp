#pragma once

#include <cstddef>
#include <span>

#include <platoon/types.hpp>

namespace platoon::collectives {

enum class InstructionSet { baseline, avx2 };

InstructionSet best_instruction_set();

// Combines arrays element by element. Every instruction set gives the same values, and the 16-bit
// floating-point types are accumulated in 32 bits.
class Reduction {
 public:
  using Sources = std::span<const std::byte* const>;
  using Kernel = void (*)(std::byte* out, Sources sources, std::size_t bytes, int divisor);

  // `ranks` is what an average divides by.
  Reduction(DataType type, Op op, int ranks, InstructionSet set = best_instruction_set());

  // out = sources[0] op sources[1] op ..., from the left. `out` may be one of the sources.
  void operator()(std::byte* out, Sources sources, std::size_t bytes) const {
    kernel_(out, sources, bytes, divisor_);
  }
  void operator()(std::byte* out, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const;
  // Reduces a lone source: a copy, unless it divides.
  void operator()(std::byte* out, const std::byte* only, std::size_t bytes) const;

  // A reduction in several steps divides in just one of them: the last, for accuracy, unless the
  // type's range is so small that a sum of partial results would overflow.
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
