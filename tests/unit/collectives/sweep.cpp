#include "unit/collectives/sweep.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "unit/collectives/reference.hpp"

namespace platoon::testing {
namespace {

using Sizes = std::vector<std::size_t>;

// Data repeats after this many elements, which keeps large cases cheap. It is a prime, so that no
// misplaced chunk can look right.
constexpr std::size_t kPeriod = 67;
constexpr std::size_t kGuard = 64;
constexpr std::byte kUntouched{0xa5};

std::size_t sum_before(const Sizes& counts, std::size_t end) {
  return std::accumulate(counts.data(), counts.data() + end, std::size_t{0});
}

// Elements `first` to `first + count` of the endless repetition of `period`.
Bytes repeat(const Bytes& period, std::size_t first, std::size_t count) {
  const std::size_t element = period.size() / kPeriod;
  Bytes bytes(count * element);
  for (std::size_t done = 0, from = first % kPeriod * element; done < bytes.size(); from = 0) {
    const std::size_t length = std::min(period.size() - from, bytes.size() - done);
    std::memcpy(&bytes[done], &period[from], length);
    done += length;
  }
  return bytes;
}

// A buffer with guard bytes on both sides, which reveal a write outside it.
struct GuardedBuffer {
  std::shared_ptr<void> host;
  std::shared_ptr<void> gpu;
  std::size_t whole_bytes;
  std::span<std::byte> buffer;
};

// One rank's side of an operation on one pair of buffers.
struct Exchange {
  DataType type{};
  Bytes input;
  Bytes expected;
  // Where the smaller buffer starts within the larger, in elements, if run in place.
  std::size_t in_place_offset = 0;
  bool may_be_in_place = true;
  bool must_be_in_place = false;

  // The buffers in host memory.
  ConstBuffer in;
  Buffer out;
  // The buffers that the library is given: those above, or their copies on the GPU.
  ConstBuffer given_in;
  Buffer given_out;
  std::vector<GuardedBuffer> memory;
};

class Case {
 public:
  Case(const Sweep& sweep, Group& group, int number)
      : sweep_(sweep),
        group_(group),
        rank_(group.rank()),
        size_(group.size()),
        name_("seed " + std::to_string(sweep.seed) + " case " + std::to_string(number)),
        common_(sweep.seed * 1'000'003 + number),
        own_(common_() + rank_),
        operation_(number % kOperations),
        root_(static_cast<int>(common_() % size_)),
        op_(static_cast<Op>(common_() % kOps)),
        // Allocated memory is used on none of the ranks, on some, or on all.
        allocated_(common_() % 3 > own_() % 2) {}

  void run() {
    if (operation_ == kSendReceive) return send_and_receive();
    const bool grouped = operation_ >= kGroupedBroadcast;
    const int plain = grouped ? operation_ - kGroupedBroadcast : operation_;
    uneven_ = !grouped && common_() % 2 == 0;
    for (std::size_t i = grouped ? common_() % 24 : 1; i > 0; --i) {
      place(exchanges_.emplace_back(plan(plain, grouped && common_() % 8 != 0)));
    }
    if (own_() % 4 == 0) {
      Operations<Handle> async = group_.async();
      call(async).wait();
    } else {
      call(group_);
    }
    for (const Exchange& exchange : exchanges_) verify(exchange);
  }

 private:
  enum {
    kBroadcast,
    kAllReduce,
    kAllGather,
    kReduceScatter,
    kAllToAll,
    kReduce,
    kGather,
    kScatter,
    kBarrier,
    kSendReceive,
    kGroupedBroadcast,
    kGroupedAllReduce,
    kGroupedAllGather,
    kGroupedReduceScatter,
    kOperations
  };

  // Returns the sizes at which the algorithms change. The first four are the small ones.
  Sizes boundaries_for(std::size_t ranks) const {
    const collectives::Tuning& t = sweep_.tuning;
    // clang-format off
    if (sweep_.gpu) {
      return {16, 64, t.gpu_one_shot_bytes / ranks, t.gpu_work_bytes / 8 / ranks, t.gpu_slot_bytes / 2,
              t.gpu_slot_bytes / ranks, t.gpu_slot_bytes, 3 * t.gpu_slot_bytes,
              t.gpu_work_bytes / ranks, t.gpu_work_bytes};
    }
    return {32, 64, t.one_shot_bytes / ranks, t.fusion_bytes / 8 / ranks, t.direct_bytes,
            t.inline_bytes, t.inline_bytes / 2 / ranks, t.shm_route_bytes, t.piece_bytes,
            t.piece_bytes * ranks / 2, t.piece_bytes * ranks, 2 * t.piece_bytes * ranks,
            t.segment_bytes, t.segment_bytes * ranks, t.flat_bytes, t.uncached_bytes};
    // clang-format on
  }

  std::size_t draw_count(DataType type, bool small) {
    const Sizes boundaries = boundaries_for(1 + common_() % size_);
    const std::size_t near = boundaries[common_() % (small ? 4 : boundaries.size())];
    const std::size_t count = near / size_of(type) + 1;
    const std::size_t choices[] = {common_() % 3, common_() % (2 * count), count, count - 1,
                                   count - std::min<std::size_t>(count, 2)};
    return choices[common_() % std::size(choices)];
  }

  Sizes draw_counts(DataType type, bool small) {
    Sizes counts(size_, draw_count(type, small));
    for (std::size_t& count : counts) count = uneven_ ? draw_count(type, small) : count;
    return counts;
  }

  DataType draw_type() {
    for (;;) {
      const auto type = static_cast<DataType>(common_() % kDataTypes);
      if (is_defined(type, op_)) return type;
    }
  }

  Exchange plan(int operation, bool small) {
    Exchange e{.type = draw_type()};
    std::vector<Bytes> periods(size_);
    for (Bytes& period : periods) period = random_elements(e.type, kPeriod, common_());
    const Bytes& mine = periods[rank_];
    const Sizes counts = counts_ = draw_counts(e.type, small);
    const std::size_t before_mine = sum_before(counts, rank_);
    const std::size_t total = sum_before(counts, size_);
    const bool is_root = rank_ == root_;
    if (operation == kBroadcast) {
      e.input = repeat(mine, 0, counts[0]);
      e.expected = repeat(periods[root_], 0, counts[0]);
      e.must_be_in_place = true;
    } else if (operation == kAllReduce || operation == kReduce) {
      e.input = repeat(mine, 0, counts[0]);
      const std::size_t count = operation == kAllReduce || is_root ? counts[0] : 0;
      e.expected = repeat(reference_reduction(e.type, op_, periods), 0, count);
    } else if (operation == kAllGather || operation == kGather) {
      e.input = repeat(mine, 0, counts[rank_]);
      for (int from = 0; from < size_ && (operation == kAllGather || is_root); ++from) {
        append(e.expected, repeat(periods[from], 0, counts[from]));
      }
      e.in_place_offset = before_mine;
    } else if (operation == kReduceScatter || operation == kScatter) {
      const bool reduces = operation == kReduceScatter;
      e.input = repeat(mine, 0, reduces || is_root ? total : 0);
      e.expected = repeat(reduces ? reference_reduction(e.type, op_, periods) : periods[root_],
                          before_mine, counts[rank_]);
      e.in_place_offset = before_mine;
    } else if (operation == kAllToAll) {
      plan_all_to_all(e, periods);
    }
    return e;
  }

  void plan_all_to_all(Exchange& e, const std::vector<Bytes>& periods) {
    std::vector<Sizes> sent(size_, counts_);
    for (Sizes& row : sent) row = uneven_ ? draw_counts(e.type, common_() % 4 != 0) : row;
    e.may_be_in_place = common_() % 2 == 0;
    for (int from = 0; from < size_ && e.may_be_in_place; ++from) {
      for (int to = 0; to < from; ++to) sent[from][to] = sent[to][from];
    }
    counts_ = sent[rank_];
    e.input = repeat(periods[rank_], 0, sum_before(counts_, size_));
    for (int from = 0; from < size_; ++from) {
      received_counts_.push_back(sent[from][rank_]);
      append(e.expected, repeat(periods[from], sum_before(sent[from], rank_), sent[from][rank_]));
    }
  }

  static void append(Bytes& to, const Bytes& more) {
    to.insert(to.end(), more.begin(), more.end());
  }

  // Returns a buffer at a random alignment. On a GPU it is still aligned to its elements.
  std::byte* make_guarded(Exchange& e, std::size_t bytes) {
    const std::size_t unit = sweep_.gpu ? size_of(e.type) : 1;
    const std::size_t lead = kGuard + (own_() % 2 == 0 ? 0 : own_() % kGuard / unit * unit);
    const std::size_t whole = lead + bytes + kGuard;
    const std::shared_ptr<void> host = allocated_ && !sweep_.gpu
                                           ? sweep_.allocate(whole)
                                           : std::shared_ptr<std::byte[]>(new std::byte[whole]);
    std::memset(host.get(), static_cast<int>(kUntouched), whole);
    std::byte* start = static_cast<std::byte*>(host.get()) + lead;
    e.memory.push_back(
        {host, sweep_.gpu ? sweep_.allocate(whole) : nullptr, whole, {start, bytes}});
    return start;
  }

  Buffer gpu_copy_of(const ConstBuffer& buffer, const GuardedBuffer& guarded) const {
    const auto offset =
        static_cast<const std::byte*>(buffer.data()) - static_cast<std::byte*>(guarded.host.get());
    return {static_cast<std::byte*>(guarded.gpu.get()) + offset, buffer.count(), buffer.type(),
            sweep_.gpu->stream};
  }

  void place(Exchange& e) {
    const std::size_t element = size_of(e.type);
    const bool in_place = e.must_be_in_place || (e.may_be_in_place && !e.input.empty() &&
                                                 !e.expected.empty() && own_() % 2 == 0);
    std::byte* in =
        make_guarded(e, in_place ? std::max(e.input.size(), e.expected.size()) : e.input.size());
    std::byte* out = in_place ? in : make_guarded(e, e.expected.size());
    if (in_place) (e.input.size() < e.expected.size() ? in : out) += e.in_place_offset * element;
    std::copy(e.input.begin(), e.input.end(), in);
    e.given_in = e.in = {in, e.input.size() / element, e.type};
    e.given_out = e.out = {out, e.expected.size() / element, e.type};
    if (!sweep_.gpu) return;
    for (const GuardedBuffer& guarded : e.memory) {
      sweep_.gpu->copy(guarded.gpu.get(), guarded.host.get(), guarded.whole_bytes);
    }
    e.given_in = gpu_copy_of(e.in, e.memory.front());
    e.given_out = gpu_copy_of(e.out, e.memory.back());
  }

  template <class Result>
  Result call(Operations<Result>& on) {
    std::vector<ConstBuffer> in;
    std::vector<Buffer> out;
    for (const Exchange& exchange : exchanges_) {
      in.push_back(exchange.given_in);
      out.push_back(exchange.given_out);
    }
    const Counts counts = uneven_ ? counts_ : Counts();
    switch (operation_) {
      // clang-format off
      case kBroadcast: return on.broadcast(out[0], root_);
      case kAllReduce: return on.all_reduce(in[0], out[0], op_);
      case kAllGather: return on.all_gather(in[0], out[0], counts);
      case kReduceScatter: return on.reduce_scatter(in[0], out[0], op_, counts);
      case kAllToAll: return on.all_to_all(in[0], out[0], counts, uneven_ ? received_counts_ : counts);
      case kReduce: return on.reduce(in[0], out[0], op_, root_);
      case kGather: return on.gather(in[0], out[0], root_, counts);
      case kScatter: return on.scatter(in[0], out[0], root_, counts);
      case kGroupedBroadcast: return on.grouped_broadcast(out, root_);
      case kGroupedAllReduce: return on.grouped_all_reduce(in, out, op_);
      case kGroupedAllGather: return on.grouped_all_gather(in, out);
      case kGroupedReduceScatter: return on.grouped_reduce_scatter(in, out, op_);
      default: return on.barrier();
        // clang-format on
    }
  }

  // Sends several messages round a ring, which may be a ring of one, with a barrier while they
  // travel.
  void send_and_receive() {
    const int to = (rank_ + root_) % size_;
    const int from = (rank_ + size_ - root_) % size_;
    std::vector<Handle> sends;
    for (std::size_t i = 1 + common_() % 3; i > 0; --i) {
      Exchange& e =
          exchanges_.emplace_back(Exchange{.type = draw_type(), .may_be_in_place = false});
      const std::uint64_t seed = common_();
      const std::size_t count = draw_count(e.type, false);
      e.input = repeat(random_elements(e.type, kPeriod, seed + rank_), 0, count);
      e.expected = repeat(random_elements(e.type, kPeriod, seed + from), 0, count);
      place(e);
      sends.push_back(group_.async().send(e.given_in, to));
    }
    Handle barrier = group_.async().barrier();
    for (const Exchange& exchange : exchanges_) group_.receive(exchange.given_out, from);
    for (Handle& send : sends) send.wait();
    barrier.wait();
    for (const Exchange& exchange : exchanges_) verify(exchange);
  }

  void verify(const Exchange& e) const {
    for (const GuardedBuffer& guarded : e.memory) {
      if (guarded.gpu) sweep_.gpu->copy(guarded.host.get(), guarded.gpu.get(), guarded.whole_bytes);
    }
    const auto* out = static_cast<const std::byte*>(e.out.data());
    const bool identical = same_bytes(e.expected, out);
    for (std::size_t at = 0; !identical && at < e.expected.size(); at += size_of(e.type)) {
      require(same_element(e.type, op_, out + at, &e.expected[at]), e, "a wrong result", at);
    }
    require(e.memory.size() == 1 || same_bytes(e.input, e.in.data()), e, "a changed input", 0);
    const Bytes guard(kGuard, kUntouched);
    for (const GuardedBuffer& whole : e.memory) {
      const std::span<std::byte> guarded = whole.buffer;
      require(same_bytes(guard, guarded.data() - kGuard) &&
                  same_bytes(guard, guarded.data() + guarded.size()),
              e, "a write outside a buffer", 0);
    }
  }

  static bool same_bytes(const Bytes& bytes, const void* other) {
    return bytes.empty() || std::memcmp(bytes.data(), other, bytes.size()) == 0;
  }

  void require(bool holds, const Exchange& e, const char* fault, std::size_t at) const {
    if (holds) return;
    using std::to_string;
    throw std::runtime_error(name_ + ", operation " + to_string(operation_) + " on type " +
                             to_string(static_cast<int>(e.type)) + ": rank " + to_string(rank_) +
                             " of " + to_string(size_) + " has " + fault + " at byte " +
                             to_string(at) + " of " + to_string(e.expected.size()));
  }

  const Sweep& sweep_;
  Group& group_;
  const int rank_;
  const int size_;
  const std::string name_;
  // `common_` gives the same numbers on all ranks, so every rank must draw from it equally often.
  // `own_` differs from rank to rank.
  std::mt19937_64 common_;
  std::mt19937_64 own_;
  const int operation_;
  const int root_;
  const Op op_;
  const bool allocated_;
  bool uneven_ = false;
  Sizes counts_;
  Sizes received_counts_;
  std::deque<Exchange> exchanges_;
};

}  // namespace

void Sweep::run(Group& world) const {
  std::mt19937_64 own(seed + world.rank());
  // This group's members are out of order, and may be on any hosts.
  Group part = world.split(own() % 3 == 0, static_cast<int>(own() % 4));
  for (int number = 0; number < cases; ++number) {
    Case(*this, number % 3 == 2 ? part : world, number).run();
  }
}

}  // namespace platoon::testing
