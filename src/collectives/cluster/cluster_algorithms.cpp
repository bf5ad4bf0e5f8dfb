#include "collectives/cluster/cluster_algorithms.hpp"

namespace platoon::collectives {
namespace {

// Bounds what an all-to-all has under way, and so what a slower peer may have to buffer.
constexpr std::size_t kMostRequests = 16;

// Blocks that ride reach every host, whoever needs them, so fewer bytes are worth it.
constexpr std::size_t kShareOfRiding = 2;

Seating seat_by_host(const Roster& roster, const std::vector<int>& ranks) {
  std::vector<std::uint64_t> hosts;
  hosts.reserve(ranks.size());
  for (const int rank : ranks) hosts.push_back(roster.host_of(rank));
  return Seating(hosts);
}

}  // namespace

ClusterAlgorithms::ClusterAlgorithms(Context& context, const Attendance& attendance,
                                     HostAlgorithms& local)
    : ranks_(attendance.members),
      riding_bytes_(context.tuning.riding_bytes),
      segment_bytes_(context.tuning.segment_bytes),
      seating_(seat_by_host(context.roster, ranks_)),
      member_(index_of(context.roster.rank(), ranks_)),
      here_(seating_.places[member_]),
      local_(local),
      wire_(context, ucx::collective_channel(attendance.group)),
      team_(context, attendance, wire_, here_.cell),
      lanes_(seats(0)),
      local_blocks_(seats(here_.cell)),
      outgoing_(segment_bytes_),
      incoming_(segment_bytes_) {
  for (int host = 0; host < hosts(); ++host) {
    lanes_ = std::min(lanes_, seats(host));
    lane_.push_back(rank_in(host, here_.seat));
  }
}

// Also the first step of every operation whose data does not ride on it.
void ClusterAlgorithms::barrier() {
  local_.barrier();
  if (here_.seat == 0) team_.agree(lane_, 0, nullptr);
  local_.broadcast(nullptr, 0, 0);
}

void ClusterAlgorithms::broadcast(std::byte* data, std::size_t bytes, int root) {
  const Place source = seating_.places[root];
  const bool at_source = here_.cell == source.cell;
  if (bytes <= riding_bytes_) {
    // Even here nothing reaches the caller's buffer until all hosts have agreed.
    const bool is_root = member_ == root;
    if (is_root) copy_bytes(team_.luggage(), data, bytes);
    if (at_source) local_.broadcast(team_.luggage(), bytes, source.seat);
    local_.barrier();
    if (here_.seat == 0) team_.agree(lane_, at_source ? bytes : 0, nullptr);
    local_.broadcast(team_.luggage(), at_source ? 0 : bytes, 0);
    if (!is_root) copy_bytes(data, team_.luggage(), bytes);
    return;
  }
  barrier();
  const std::vector<int> team = team_of(root);
  const int carrier = at_source ? source.seat : 0;
  for (std::size_t start = 0; start < bytes; start += segment_bytes_) {
    const Block segment = Block{0, bytes}.piece(start, segment_bytes_);
    if (here_.seat == carrier) {
      team_.broadcast(team, source.cell, is_long(bytes), data + start, segment.bytes);
    }
    local_.broadcast(data + start, segment.bytes, carrier);
  }
  wire_.wait();
}

void ClusterAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                   const Reduction& reduction) {
  if (bytes <= riding_bytes_) return all_reduce_riding(in, out, bytes, reduction);
  barrier();
  const std::size_t stride = segment_bytes_ * hosts() * lanes_;
  for (std::size_t start = 0; start < bytes; start += stride) {
    all_reduce_segment(in + start, out + start, std::min(stride, bytes - start), reduction);
  }
}

void ClusterAlgorithms::all_reduce_riding(const std::byte* in, std::byte* out, std::size_t bytes,
                                          const Reduction& reduction) {
  local_.reduce(in, team_.luggage(), bytes, reduction.first_step(), 0);
  if (here_.seat == 0) {
    const Reduction between_hosts = reduction.middle_step();
    team_.agree(lane_, bytes, &between_hosts);
    reduction.last_step()(out, team_.luggage(), bytes);
  }
  local_.broadcast(out, bytes, 0);
}

bool ClusterAlgorithms::rides_to_all(std::size_t bytes) const {
  return bytes <= riding_bytes_ / kShareOfRiding;
}

// No two members fill the same byte, and the rest are zero, so the maximum keeps them all.
template <class Fill>
const std::byte* ClusterAlgorithms::pool(std::size_t bytes, const Fill& fill) {
  std::byte* pooled = team_.luggage();
  std::memset(pooled, 0, bytes);
  fill(pooled);
  all_reduce_riding(pooled, pooled, bytes, Reduction(DataType::uint8, Op::max, 1));
  return pooled;
}

void ClusterAlgorithms::gather_riding(const std::byte* in, std::byte* out, Blocks blocks,
                                      bool keeps) {
  const Block mine = blocks[member_];
  const std::byte* all =
      pool(extent_of(blocks), [&](std::byte* to) { copy_bytes(to + mine.offset, in, mine.bytes); });
  if (!keeps) return;
  for (const Block& block : blocks) copy_bytes(out + block.offset, all + block.offset, block.bytes);
}

// The two-level all-reduce: each lane takes a slice, which its hosts reduce-scatter into it, which
// it all-reduces between them, and which they all-gather from it.
void ClusterAlgorithms::all_reduce_segment(const std::byte* in, std::byte* out, std::size_t bytes,
                                           const Reduction& reduction) {
  const std::size_t stride = round_up(divide_up(bytes, lanes_), kCacheLine);
  for (int seat = 0; seat < seats(here_.cell); ++seat) {
    local_blocks_[seat] = Block{0, bytes}.piece(seat * stride, stride);
  }
  const Block slice = local_blocks_[here_.seat];
  std::byte* result = out + slice.offset;
  const std::byte* host_total = in;
  if (seats(here_.cell) > 1 || reduction.first_step().divides()) {
    local_.reduce_scatter(in, local_blocks_, result, reduction.first_step());
    host_total = result;
  }
  if (slice.bytes > 0) {
    team_.all_reduce(lane_, host_total, result, slice.bytes, reduction.middle_step());
    reduction.last_step()(result, result, slice.bytes);
  }
  local_.all_gather(result, out, local_blocks_);
}

void ClusterAlgorithms::reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                               const Reduction& reduction, int root) {
  if (rides_to_all(bytes)) {
    return all_reduce_riding(in, member_ == root ? out : team_.luggage(), bytes, reduction);
  }
  barrier();
  const Place target = seating_.places[root];
  const std::vector<int> team = team_of(root);
  const int carrier = here_.cell == target.cell ? target.seat : 0;
  for (std::size_t start = 0; start < bytes; start += segment_bytes_) {
    const std::size_t length = std::min(segment_bytes_, bytes - start);
    local_.reduce(in + start, outgoing_.data(), length, reduction.first_step(), carrier);
    if (here_.seat != carrier) continue;
    team_.reduce(team, target.cell, is_long(bytes), outgoing_.data(), length,
                 reduction.middle_step());
    if (member_ == root) reduction.last_step()(out + start, outgoing_.data(), length);
  }
}

// Each host reduces the blocks of every host in turn, its own first, and sends each sum straight to
// the block's owner. A block crosses the network once per host, however many members that has.
void ClusterAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                       const Reduction& reduction) {
  if (const std::size_t extent = extent_of(blocks); rides_to_all(extent)) {
    all_reduce_riding(in, team_.luggage(), extent, reduction);
    const Block mine = blocks[member_];
    return copy_bytes(out, team_.luggage() + mine.offset, mine.bytes);
  }
  barrier();
  const Reduction first = reduction.first_step();
  const std::size_t largest = largest_of(blocks);
  for (std::size_t start = 0; start < largest; start += segment_bytes_) {
    const Block piece{start, segment_bytes_};
    const Block mine = Block{0, blocks[member_].bytes}.piece(start, segment_bytes_);
    std::byte* result = out + mine.offset;
    local_.reduce_scatter(in, blocks_of(blocks, here_.cell, 0, piece), result, first);
    for (int step = 1; step < hosts(); ++step) {
      const int to = (here_.cell + step) % hosts();
      const int from = (here_.cell + hosts() - step) % hosts();
      // Where the other host has more members, this one needs several waves to serve them.
      const int waves = static_cast<int>(divide_up(seats(to), seats(here_.cell)));
      wire_.receive(rank_in(from, here_.seat), incoming_.data(), mine.bytes);
      for (int wave = 0; wave < waves; ++wave) {
        const int first_seat = wave * seats(here_.cell);
        const Blocks theirs = blocks_of(blocks, to, first_seat, piece);
        local_.reduce_scatter(in, theirs, outgoing_.data(), first);
        wire_.send(rank_in(to, first_seat + here_.seat), outgoing_.data(),
                   theirs[here_.seat].bytes);
        wire_.wait_for_sends();
      }
      wire_.wait();
      reduction.middle_step()(result, result, incoming_.data(), mine.bytes);
    }
    reduction.last_step()(result, result, mine.bytes);
  }
}

// Each block goes once to each other host, to the member in the same seat, which shares it there.
void ClusterAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (rides_to_all(extent_of(blocks))) return gather_riding(in, out, blocks, true);
  barrier();
  const int seats_here = seats(here_.cell);
  for (int step = 1; step < hosts(); ++step) {
    const int from = (here_.cell + hosts() - step) % hosts();
    for (int seat = here_.seat; seat < seats(from); seat += seats_here) {
      const Block block = blocks[seating_.members[from][seat]];
      wire_.receive(rank_in(from, seat), out + block.offset, block.bytes);
    }
    wire_.send(rank_in((here_.cell + step) % hosts(), here_.seat), in, blocks[member_].bytes);
  }
  wire_.wait();
  for (int host = 0; host < hosts(); ++host) {
    for (int first_seat = 0; first_seat < seats(host); first_seat += seats_here) {
      const Blocks wave = blocks_of(blocks, host, first_seat);
      local_.all_gather(host == here_.cell ? in : out + wave[here_.seat].offset, out, wave);
    }
  }
}

void ClusterAlgorithms::gather(const std::byte* in, std::byte* out, Blocks blocks, int root) {
  if (rides_to_all(extent_of(blocks))) return gather_riding(in, out, blocks, member_ == root);
  barrier();
  if (is_remote(root)) {
    wire_.send(ranks_[root], in, blocks[member_].bytes);
  } else {
    for (int member = 0; member_ == root && member < std::ssize(ranks_); ++member) {
      if (!is_remote(member)) continue;
      wire_.receive(ranks_[member], out + blocks[member].offset, blocks[member].bytes);
    }
    local_.gather(in, out, blocks_of(blocks, here_.cell), seating_.places[root].seat);
  }
  wire_.wait();
}

void ClusterAlgorithms::scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) {
  if (const std::size_t extent = extent_of(blocks); rides_to_all(extent)) {
    const std::byte* all =
        pool(extent, [&](std::byte* to) { copy_bytes(to, in, member_ == root ? extent : 0); });
    const Block mine = blocks[member_];
    return copy_bytes(out, all + mine.offset, mine.bytes);
  }
  barrier();
  if (is_remote(root)) {
    wire_.receive(ranks_[root], out, blocks[member_].bytes);
  } else {
    for (int member = 0; member_ == root && member < std::ssize(ranks_); ++member) {
      if (!is_remote(member)) continue;
      wire_.send(ranks_[member], in + blocks[member].offset, blocks[member].bytes);
    }
    local_.scatter(in, blocks_of(blocks, here_.cell), out, seating_.places[root].seat);
  }
  wire_.wait();
}

// In step s the members whose numbers add up to s swap blocks, a segment at a time.
void ClusterAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                   Blocks out_blocks, std::size_t largest) {
  const int size = static_cast<int>(ranks_.size());
  if (rides_to_all(largest) && rides_to_all(largest * size * size)) {
    const auto cell = [&](int from, int to) { return (from * size + to) * largest; };
    const std::byte* all = pool(cell(size, 0), [&](std::byte* to) {
      for (int peer = 0; peer < size; ++peer) {
        const Block block = in_blocks[peer];
        copy_bytes(to + cell(member_, peer), in + block.offset, block.bytes);
      }
    });
    for (int peer = 0; peer < size; ++peer) {
      const Block block = out_blocks[peer];
      copy_bytes(out + block.offset, all + cell(peer, member_), block.bytes);
    }
    return;
  }
  barrier();
  const Blocks local_in = blocks_of(in_blocks, here_.cell);
  const std::vector<Block> kept_in(local_in.begin(), local_in.end());
  local_.all_to_all(in, kept_in, out, blocks_of(out_blocks, here_.cell), largest);

  for (int step = 0; step < size; ++step) {
    const int peer = (step + size - member_) % size;
    if (!is_remote(peer)) continue;
    const std::size_t longer = std::max(in_blocks[peer].bytes, out_blocks[peer].bytes);
    for (std::size_t start = 0; start < longer; start += segment_bytes_) {
      const Block sent = in_blocks[peer].piece(start, segment_bytes_);
      const Block received = out_blocks[peer].piece(start, segment_bytes_);
      std::byte* landing = in == out ? incoming_.data() : out + received.offset;
      wire_.receive(ranks_[peer], landing, received.bytes);
      wire_.send(ranks_[peer], in + sent.offset, sent.bytes);
      if (in == out || wire_.outstanding() >= kMostRequests) wire_.wait();
      copy_bytes(out + received.offset, landing, received.bytes);
    }
  }
  wire_.wait();
}

std::vector<int> ClusterAlgorithms::team_of(int root) const {
  std::vector<int> team(hosts());
  for (int host = 0; host < hosts(); ++host) team[host] = rank_in(host, 0);
  team[seating_.places[root].cell] = ranks_[root];
  return team;
}

Blocks ClusterAlgorithms::blocks_of(Blocks all, int host, int first, Block piece) {
  for (int seat = 0; seat < seats(here_.cell); ++seat) {
    local_blocks_[seat] =
        first + seat < seats(host)
            ? all[seating_.members[host][first + seat]].piece(piece.offset, piece.bytes)
            : Block{};
  }
  return local_blocks_;
}

}  // namespace platoon::collectives
