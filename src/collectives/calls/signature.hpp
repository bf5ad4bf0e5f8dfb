#pragma once

// A call's signature is the summary of its arguments that ranks compare. A mismatch then becomes an
// error that names both calls, instead of a hang or a wrong result.

#include <cstdint>
#include <string>
#include <string_view>

#include <platoon/types.hpp>

#include "collectives/common/rank_map.hpp"

namespace platoon::collectives {

enum class CallKind : std::uint8_t {
  join,
  split,
  barrier,
  broadcast,
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  reduce,
  gather,
  scatter,
  send,
  receive,
};

enum class Form : std::uint8_t { plain, uneven, grouped };
enum class MemoryKind : std::uint16_t { host, gpu };

// Everything that ranks must agree on in one call. It is sent at the head of the messages that
// carry the call's data. Fields that do not apply keep their defaults.
struct Signature {
  std::uint64_t count = 0;
  // A digest of the counts of an uneven call, or of the counts and types of a grouped one. For a
  // send or a receive, its tag.
  std::uint64_t layout = 0;
  // 16 bits are enough, because a job has at most 65,536 workers.
  std::uint16_t root = 0;
  MemoryKind memory = MemoryKind::host;
  CallKind kind = CallKind::barrier;
  Form form = Form::plain;
  DataType type = DataType::uint8;
  Op op = Op::sum;

  bool operator==(const Signature&) const = default;
};

constexpr bool reduces(CallKind kind) {
  return kind == CallKind::all_reduce || kind == CallKind::reduce_scatter ||
         kind == CallKind::reduce;
}
constexpr bool has_root(CallKind kind) {
  return kind == CallKind::broadcast || kind == CallKind::reduce || kind == CallKind::gather ||
         kind == CallKind::scatter;
}
constexpr bool is_complex(DataType type) {
  return type == DataType::complex64 || type == DataType::complex128;
}
constexpr bool is_transfer(CallKind kind) {
  return kind == CallKind::send || kind == CallKind::receive;
}

constexpr bool is_uneven_all_to_all(const Signature& signature) {
  return signature.kind == CallKind::all_to_all && signature.form == Form::uneven;
}

// Adds a value to a digest (the finaliser of SplitMix64).
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  std::uint64_t bits = digest + value + 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

std::string_view name_of(DataType type);
std::string_view name_of(Op op);
std::string_view name_of(CallKind kind);
std::string name_of(CallKind kind, Form form);
// Returns a text such as "all_reduce(1000 float32, sum)".
std::string describe(const Signature& signature);

// Throws an Error that names the difference between this rank's call and that of `peer`.
[[noreturn]] void throw_mismatch(const RankMap& rank_map, const Signature& mine, int peer,
                                 const Signature& theirs);

}  // namespace platoon::collectives
