#include "collectives/shm/heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <system_error>
#include <tuple>

#include "collectives/common/fork.hpp"
#include "collectives/common/tuning.hpp"

namespace platoon::collectives::shm {
namespace {

std::size_t page_bytes() { return ::sysconf(_SC_PAGESIZE); }

}  // namespace

// A first-fit allocator over the memory file. Each allocation is a mapping of whole pages.
class Heap::Allocator {
 public:
  void adopt(Fd file) { file_ = std::move(file); }

  std::byte* allocate(std::size_t wanted) {
    const std::string failure = "cannot allocate " + std::to_string(wanted) + " bytes";
    // Memory files are exempt from overcommit checks, so an absurd size would exhaust the host's
    // memory.
    if (wanted / page_bytes() >= static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES))) {
      errno = ENOMEM;
      throw_errno(failure);
    }
    const std::size_t bytes = round_up(std::max<std::size_t>(wanted, 1), page_bytes());
    const std::lock_guard lock(mutex_);
    const off_t offset = first_gap(bytes);
    // Taking the pages now makes a shortage an error here, not a SIGBUS later.
    while (const int error = ::posix_fallocate(file_.get(), offset, static_cast<off_t>(bytes))) {
      if (error != EINTR) throw std::system_error(error, std::generic_category(), failure);
    }
    void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
    if (data == MAP_FAILED) {
      const int error = errno;
      std::ignore = discard(offset, bytes);  // the pages are still zeros
      throw std::system_error(error, std::generic_category(), failure);
    }
    bytes_at_[offset] = bytes;
    offset_at_[static_cast<std::byte*>(data)] = offset;
    return static_cast<std::byte*>(data);
  }

  void release(std::byte* data) {
    const std::lock_guard lock(mutex_);
    const off_t offset = offset_at_.extract(data).mapped();
    const std::size_t bytes = bytes_at_.extract(offset).mapped();
    // The next allocation of these pages counts on zeros.
    if (!discard(offset, bytes)) std::memset(data, 0, bytes);
    ::munmap(data, bytes);
  }

  std::optional<std::uint64_t> offset_of(const std::byte* data, std::size_t bytes) const {
    const std::lock_guard lock(mutex_);
    const auto after = offset_at_.upper_bound(data);
    if (after == offset_at_.begin()) return std::nullopt;
    const auto& [start, offset] = *std::prev(after);
    const std::size_t skipped = data - start;
    if (skipped + bytes > bytes_at_.at(offset)) return std::nullopt;
    return offset + skipped;
  }

 private:
  off_t first_gap(std::size_t bytes) const {
    off_t candidate = 0;
    for (const auto& [offset, taken] : bytes_at_) {
      if (static_cast<std::size_t>(offset - candidate) >= bytes) break;
      candidate = offset + static_cast<off_t>(taken);
    }
    return candidate;
  }

  // Frees the pages even where peers still map them. Sandboxes such as gVisor cannot.
  [[nodiscard]] bool discard(off_t offset, std::size_t bytes) const {
    return ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                       static_cast<off_t>(bytes)) == 0;
  }

  Fd file_;
  mutable std::mutex mutex_;
  std::map<off_t, std::size_t> bytes_at_;
  std::map<const std::byte*, off_t> offset_at_;
};

Heap::Heap(JobHandle& job, const RankMap& rank_map)
    : job_(job), rank_map_(rank_map), allocator_(std::make_shared<Allocator>()) {}

std::shared_ptr<void> Heap::allocate(std::size_t bytes) {
  std::call_once(opened_, [this] { allocator_->adopt(open_file(rank_map_.rank())); });
  return {allocator_->allocate(bytes),
          [allocator = allocator_, guard = ForkGuard()](std::byte* data) {
            if (!guard.in_child()) allocator->release(data);
          }};
}

std::optional<std::uint64_t> Heap::offset_of(const std::byte* data, std::size_t bytes) const {
  return allocator_->offset_of(data, bytes);
}

std::byte* Heap::map(int rank, std::uint64_t bytes) {
  PeerFile& peer = peers_[rank];
  if (!peer.file) peer.file = open_file(rank);
  if (peer.mapping.size() < bytes) {
    struct stat status {};
    if (::fstat(peer.file.get(), &status) != 0) throw_errno("cannot measure a peer's memory");
    peer.mapping = Mapping(peer.file.get(), status.st_size);
    // A core dump would read, and so fill, the holes that freed allocations left.
    ::madvise(peer.mapping.data(), peer.mapping.size(), MADV_DONTDUMP);
  }
  return peer.mapping.data();
}

Fd Heap::open_file(int rank) {
  return job_.shared_memory("heap/" + std::to_string(rank), page_bytes(),
                            rank_map_.local_participants());
}

}  // namespace platoon::collectives::shm
