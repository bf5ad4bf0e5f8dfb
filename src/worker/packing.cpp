#include "worker/packing.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "base/wire.hpp"

namespace platoon::worker {
namespace {

struct ArrayEntry {
  controller::Segment segment;
  std::vector<std::uint64_t> shape;
  std::string format;
  static auto fields(auto& self) { return std::tie(self.segment, self.shape, self.format); }
};

void check(const Array& array, std::size_t index) {
  if (array.elements.is_on_gpu()) {
    throw Error(fmt::format("array {} is in GPU memory; copy it to the host first", index));
  }
  const std::size_t count =
      std::accumulate(array.shape.begin(), array.shape.end(), std::size_t{1}, std::multiplies());
  if (array.format.empty() && count != array.elements.count()) {
    throw Error(fmt::format("array {} has {} elements, but its shape needs {}", index,
                            array.elements.count(), count));
  }
}

}  // namespace

PackedBatch pack(const Minibatch& batch) {
  Packing packing;
  std::vector<ArrayEntry> entries;
  for (const Array& array : batch) {
    check(array, entries.size());
    entries.push_back(
        {packing.add(array.elements), {array.shape.begin(), array.shape.end()}, array.format});
  }
  const auto payload = controller::Payload::allocate(packing.bytes);
  std::byte* end = payload.data();
  for (std::size_t i = 0; i < batch.size(); ++i) {
    std::byte* const start = payload.data() + entries[i].segment.offset;
    std::fill(end, start, std::byte());
    end = std::copy_n(static_cast<const std::byte*>(batch[i].elements.data()),
                      batch[i].elements.bytes(), start);
  }
  return {wire::encode(entries), payload};
}

Minibatch unpack(const PackedBatch& packed) {
  Minibatch batch;
  for (ArrayEntry& entry : wire::decode<std::vector<ArrayEntry>>(packed.layout)) {
    if (!entry.segment.fits(packed.payload.size)) throw wire::Malformed("a minibatch is cut short");
    batch.push_back({Packing::view(entry.segment, packed.payload.data()),
                     {entry.shape.begin(), entry.shape.end()},
                     std::move(entry.format),
                     packed.payload.memory});
  }
  return batch;
}

}  // namespace platoon::worker
