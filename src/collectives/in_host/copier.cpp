#include "collectives/in_host/copier.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <chrono>
#include <cstdint>

#include "collectives/common/tuning.hpp"

namespace platoon::collectives {

#if defined(__x86_64__)
namespace {

// A prime, so that trials do not always fall on the same step of an algorithm.
constexpr unsigned kCopiesPerTrial = 13;
constexpr int kMaxScore = 2;

}  // namespace

void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  // Only whole cache lines are streamed.
  std::size_t at = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % kCacheLine);
  copy_bytes(to, from, at);
  for (; at + kCacheLine <= bytes; at += kCacheLine) {
#pragma GCC unroll 4
    for (std::size_t part = at; part < at + kCacheLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from + part)));
    }
  }
  copy_bytes(to + at, from + at, bytes - at);
  _mm_sfence();
}

void Copier::copy_large(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (++copies_ % kCopiesPerTrial != 0) {
    return score_ > 0 ? stream_bytes(to, from, bytes) : copy_bytes(to, from, bytes);
  }
  const auto now = [] {
    _mm_mfence();
    return std::chrono::steady_clock::now();
  };
  const std::size_t half = bytes / 2 / kCacheLine * kCacheLine;
  const auto start = now();
  copy_bytes(to, from, half);
  const auto middle = now();
  stream_bytes(to + half, from + half, bytes - half);
  // Streaming must win by a clear margin, because it also makes the reader fetch from main memory.
  const bool won = 4 * (now() - middle) < 3 * (middle - start);
  score_ = std::clamp(score_ + (won ? 1 : -1), 1 - kMaxScore, kMaxScore);
}
#else
void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  copy_bytes(to, from, bytes);
}

void Copier::copy_large(std::byte* to, const std::byte* from, std::size_t bytes) {
  copy_bytes(to, from, bytes);
}
#endif

}  // namespace platoon::collectives
