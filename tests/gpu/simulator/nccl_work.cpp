#include "gpu/simulator/nccl_work.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "collectives/elements/half.hpp"
#include "gpu/simulator/memory.hpp"
#include "gpu/simulator/settings.hpp"

namespace simulator {
namespace {

using platoon::BFloat16;
using platoon::Float16;
namespace half = platoon::collectives;

void visit_type(ncclDataType_t type, const auto& visit) {
  switch (type) {
      // clang-format off
    case ncclInt8: return visit(std::int8_t());
    case ncclUint8: return visit(std::uint8_t());
    case ncclInt32: return visit(std::int32_t());
    case ncclUint32: return visit(std::uint32_t());
    case ncclInt64: return visit(std::int64_t());
    case ncclUint64: return visit(std::uint64_t());
    case ncclFloat16: return visit(Float16());
    case ncclBfloat16: return visit(BFloat16());
    case ncclFloat32: return visit(float());
    case ncclFloat64: return visit(double());
    default: violation("a type that is not simulated");
      // clang-format on
  }
}

// As in NCCL, every step rounds to the type, and min and max ignore a NaN.
template <class T>
T combine(T a, T b, ncclRedOp_t op) {
  if constexpr (std::is_same_v<T, Float16>) {
    return half::to_float16(combine(half::to_float(a), half::to_float(b), op));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return half::to_bfloat16(combine(half::to_float(a), half::to_float(b), op));
  } else {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    if (op == ncclMin) return b < a ? b : a;
    if (op == ncclMax) return b > a ? b : a;
    return static_cast<T>(op == ncclProd ? Wide(a) * Wide(b) : Wide(a) + Wide(b));
  }
}

// A floating-point average multiplies each term by a rounded 1/n.
template <class T>
T term_of(T value, ncclRedOp_t op, int ranks) {
  if (op != ncclAvg) return value;
  const double share = 1.0 / ranks;
  if constexpr (std::is_same_v<T, Float16>) {
    return combine(value, half::to_float16(static_cast<float>(share)), ncclProd);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return combine(value, half::to_bfloat16(static_cast<float>(share)), ncclProd);
  } else {
    require(std::is_floating_point_v<T>, "an average of integers is not simulated");
    return combine(value, static_cast<T>(share), ncclProd);
  }
}

// One call's exchange of data, which starts when the call reaches the head of its stream.
class Exchange {
 public:
  Exchange(NcclMember& member, const NcclCall& call) : call_(call), rank_(member.rank) {
    visit_type(call.type, [this](auto element) { element_ = sizeof element; });
    block_ = call.count * element_;
    const bool pairs = call.kind == NcclCall::send || call.kind == NcclCall::receive;
    require(call.root >= 0 && call.root < member.size, "a rank outside the communicator");
    signature_ = std::to_string(call.count) + " " + std::to_string(call.type);
    if (pairs) {
      const bool sends = call.kind == NcclCall::send;
      outgoing_ = {member.next_path(sends ? "data" : "ready", rank_, call.root)};
      incoming_ = {member.next_path(sends ? "ready" : "data", call.root, rank_)};
    } else {
      for (const int field : {int{call.kind}, static_cast<int>(call.op), call.root}) {
        signature_ += " " + std::to_string(field);
      }
      for (int peer = 0; peer < member.size; ++peer) {
        outgoing_.push_back(member.next_path("all", rank_, peer));
        incoming_.push_back(peer == rank_ ? outgoing_.back()
                                          : member.next_path("all", peer, rank_));
      }
    }
    signature_ += "\n";
    measure_buffers(member.size);
  }

  void start(const StreamClock& stream_clock) const {
    const auto* in = reinterpret_cast<const char*>(access(stream_clock, in_, in_bytes_, false));
    for (const std::string& path : outgoing_)
      post(path, signature_ + std::string(in, in + in_bytes_));
  }

  bool has_all() {
    while (received_.size() < incoming_.size()) {
      const std::string& path = incoming_[received_.size()];
      const std::optional<std::string> message = peek(path);
      if (!message || !message->starts_with(signature_)) return false;
      received_.push_back(message->substr(signature_.size()));
      std::remove(path.c_str());
    }
    return true;
  }

  void finish(const StreamClock& stream_clock) const {
    if (out_bytes_ == 0) return;
    std::byte* out = access(stream_clock, out_, out_bytes_, true);
    if (call_.kind <= NcclCall::reduce) {
      return visit_type(call_.type, [&](auto element) { reduce<decltype(element)>(out); });
    }
    for (const std::string& data : received_) {
      std::memcpy(out, data.data(), data.size());
      out += data.size();
    }
  }

 private:
  void measure_buffers(int size) {
    const NcclCall::Kind kind = call_.kind;
    const bool is_root = call_.root == rank_;
    const bool reads = kind != NcclCall::receive && (kind != NcclCall::broadcast || is_root);
    const bool writes = kind != NcclCall::send && (kind != NcclCall::reduce || is_root);
    in_bytes_ = reads ? block_ * (kind == NcclCall::reduce_scatter ? size : 1) : 0;
    out_bytes_ = writes ? block_ * (kind == NcclCall::all_gather ? size : 1) : 0;
    const bool in_place = in_ + (kind == NcclCall::reduce_scatter ? rank_ * block_ : 0) ==
                          out_ + (kind == NcclCall::all_gather ? rank_ * block_ : 0);
    require(!reads || !writes || in_place || in_ + in_bytes_ <= out_ || out_ + out_bytes_ <= in_,
            "NCCL buffers that overlap without being in place");
    require((!reads || in_ % element_ == 0) && (!writes || out_ % element_ == 0),
            "a misaligned NCCL buffer");
  }

  // As in a ring, the order is the same for every rank but is not that of the ranks.
  template <class T>
  void reduce(std::byte* out) const {
    const int ranks = static_cast<int>(received_.size());
    const std::size_t start = call_.kind == NcclCall::reduce_scatter ? rank_ * block_ : 0;
    for (std::size_t at = 0; at < block_; at += sizeof(T)) {
      T result{};
      for (int step = 0; step < ranks; ++step) {
        T value;
        std::memcpy(&value, &received_[(step + 1) % ranks][start + at], sizeof value);
        value = term_of(value, call_.op, ranks);
        result = step == 0 ? value : combine(result, value, call_.op);
      }
      std::memcpy(out + at, &result, sizeof result);
    }
  }

  NcclCall call_;
  int rank_;
  CUdeviceptr in_ = reinterpret_cast<CUdeviceptr>(call_.in);
  CUdeviceptr out_ = reinterpret_cast<CUdeviceptr>(call_.out);
  std::size_t element_ = 0;
  std::size_t block_ = 0;
  std::size_t in_bytes_ = 0;
  std::size_t out_bytes_ = 0;
  std::string signature_;
  std::vector<std::string> outgoing_;
  std::vector<std::string> incoming_;
  std::vector<std::string> received_;
};

}  // namespace

std::string NcclMember::next_path(const char* channel, int from, int to) {
  const std::string route = channel + std::to_string(from) + "-" + std::to_string(to);
  return shared_path(id + "." + route + "." + std::to_string(messages[route]++));
}

Work nccl_work(const std::shared_ptr<NcclMember>& member, const std::vector<NcclCall>& calls) {
  std::vector<Exchange> exchanges;
  exchanges.reserve(calls.size());
  for (const NcclCall& call : calls) exchanges.emplace_back(*member, call);
  ++member->unfinished;
  return [member, exchanges, started = false](const StreamClock& stream_clock) mutable {
    if (!member->aborted) {
      if (!std::exchange(started, true)) {
        for (const Exchange& exchange : exchanges) exchange.start(stream_clock);
      }
      if (!std::ranges::all_of(exchanges, &Exchange::has_all)) return false;
      for (const Exchange& exchange : exchanges) exchange.finish(stream_clock);
    }
    --member->unfinished;
    return true;
  };
}

void post(const std::string& path, const std::string& content) {
  std::ofstream(path + ".part") << content;
  require(std::rename((path + ".part").c_str(), path.c_str()) == 0, "cannot post a message");
}

std::optional<std::string> peek(const std::string& path) {
  const std::ifstream file(path);
  if (!file) return std::nullopt;
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace simulator
