#include "worker/updates.hpp"

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/calls/signature.hpp"
#include "collectives/elements/update_loop.hpp"

namespace platoon::worker {
namespace {

using collectives::name_of;

void update_on_cpu(Step step, const collectives::Update& update) {
  switch (step) {
      // clang-format off
    case Step::add: return collectives::update_on_cpu<Step::add>(update);
    case Step::difference: return collectives::update_on_cpu<Step::difference>(update);
    case Step::elastic: return collectives::update_on_cpu<Step::elastic>(update);
    case Step::pull: return collectives::update_on_cpu<Step::pull>(update);
    case Step::catch_up: return collectives::update_on_cpu<Step::catch_up>(update);
    case Step::downpour: return collectives::update_on_cpu<Step::downpour>(update);
      // clang-format on
  }
}

}  // namespace

void check_alike(BufferLists lists) {
  const std::span<const Buffer> first = *lists.begin();
  for (const std::span<const Buffer> list : lists) {
    if (list.size() != first.size()) {
      throw Error(
          fmt::format("a list of {} arrays does not match one of {}", first.size(), list.size()));
    }
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (list[i].type() != first[i].type() || list[i].count() != first[i].count()) {
        throw Error(fmt::format("array {} holds {} {}, but its counterpart {} {}", i,
                                first[i].count(), name_of(first[i].type()), list[i].count(),
                                name_of(list[i].type())));
      }
      if (list[i].type() == DataType::boolean || size_of(list[i].type()) == 0) {
        throw Error(fmt::format("array {} holds {}, but parameters are numbers", i,
                                name_of(list[i].type())));
      }
    }
  }
}

void check_update(Step step, BufferLists lists) {
  check_alike(lists);
  const std::span<const Buffer> first = *lists.begin();
  for (const std::span<const Buffer> list : lists) {
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (uses_alpha(step) && list[i].type() < DataType::float16) {
        throw Error(fmt::format("array {} holds {}, but EASGD needs floating-point numbers", i,
                                name_of(list[i].type())));
      }
      if (list[i].is_on_gpu() != first[0].is_on_gpu() || list[i].stream() != first[0].stream()) {
        throw Error("the arrays must all be in host memory, or all on the GPU and in one stream");
      }
      if (list.data() != first.data() && list[i].count() > 0 && list[i].data() == first[i].data()) {
        throw Error(fmt::format("array {} is its own counterpart; make that a copy", i));
      }
    }
  }
}

void update(Step step, BufferLists lists, double alpha, collectives::gpu::LocalWork* gpu) {
  check_update(step, lists);
  const std::span<const Buffer> first = *lists.begin();
  for (std::size_t i = 0; i < first.size(); ++i) {
    collectives::Update one{.type = first[i].type(), .count = first[i].count(), .alpha = alpha};
    std::byte** array = one.arrays;
    for (const std::span<const Buffer> list : lists)
      *array++ = static_cast<std::byte*>(list[i].data());
    if (!first[i].is_on_gpu()) {
      update_on_cpu(step, one);
    } else if (gpu != nullptr) {
      gpu->update(step, one, first[i].stream());
    } else {
      throw Error("this rule works on host memory; CentralParameters copies GPU buffers for it");
    }
  }
}

}  // namespace platoon::worker
