#include "collectives/calls/signature.hpp"

#include <array>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives {
namespace {

constexpr std::array kTypeNames = {"bool",     "int8",    "int16",   "int32",     "int64",
                                   "uint8",    "uint16",  "uint32",  "uint64",    "float16",
                                   "bfloat16", "float32", "float64", "complex64", "complex128"};
constexpr std::array kOpNames = {"sum",     "product", "min",    "max",
                                 "average", "bit_and", "bit_or", "bit_xor"};
constexpr std::array kKindNames = {
    "start-up",   "split",  "barrier", "broadcast", "all_reduce", "all_gather", "reduce_scatter",
    "all_to_all", "reduce", "gather",  "scatter",   "send",       "receive"};

template <class Names, class Enum>
std::string_view look_up(const Names& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

std::string_view difference(const Signature& a, const Signature& b) {
  const bool paired = a.kind == b.kind || (is_transfer(a.kind) && is_transfer(b.kind));
  if (!paired || (a.form == Form::grouped) != (b.form == Form::grouped)) return "operation";
  if (a.memory != b.memory) return "kind of memory";
  if (a.type != b.type) return "type";
  if (a.op != b.op) return "reduction";
  if (a.root != b.root) return "root";
  if (a.form == Form::grouped) return "counts or types of the buffers";
  return a.form == Form::plain && b.form == Form::plain ? "count" : "counts per rank";
}

}  // namespace

std::string_view name_of(DataType type) { return look_up(kTypeNames, type); }
std::string_view name_of(Op op) { return look_up(kOpNames, op); }

std::string_view name_of(CallKind kind) { return look_up(kKindNames, kind); }

std::string name_of(CallKind kind, Form form) {
  return fmt::format("{}{}", form == Form::grouped ? "grouped_" : "", name_of(kind));
}

std::string describe(const Signature& signature) {
  std::string text = name_of(signature.kind, signature.form);
  if (signature.kind <= CallKind::barrier) return text;
  if (signature.form == Form::grouped) {
    text += fmt::format("({} elements in all", signature.count);
  } else if (signature.form == Form::plain) {
    text += fmt::format("({} {}", signature.count, name_of(signature.type));
  } else if (signature.kind == CallKind::all_to_all) {
    text += fmt::format("(uneven blocks of {}", name_of(signature.type));
  } else {
    text += fmt::format("({} {} in uneven blocks", signature.count, name_of(signature.type));
  }
  if (signature.memory == MemoryKind::gpu) text += " on the GPU";
  if (reduces(signature.kind)) text += fmt::format(", {}", name_of(signature.op));
  if (has_root(signature.kind)) text += fmt::format(", root {}", signature.root);
  return text + ")";
}

void throw_mismatch(const RankMap& rank_map, const Signature& mine, int peer,
                    const Signature& theirs) {
  throw Error(fmt::format(
      "ranks disagree on the {}: {} called {}, but {} called {}. Make their calls match",
      difference(mine, theirs), rank_map.describe(rank_map.rank()), describe(mine),
      rank_map.describe(peer), describe(theirs)));
}

}  // namespace platoon::collectives
