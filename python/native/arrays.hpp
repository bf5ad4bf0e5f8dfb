#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <span>
#include <vector>

#include <platoon/buffer.hpp>

#include "bindings.hpp"

namespace platoon::python {

// A Python array, taken in place through DLPack, and kept alive. By default it is empty.
struct ArrayView {
  Buffer buffer;
  nb::ndarray<nb::ro> array;
};

// The caller's list keeps them alive.
using ArrayViews = std::vector<const ArrayView*>;

template <class Kind = Buffer>
std::vector<Kind> buffers_of(const ArrayViews& views) {
  std::vector<Kind> buffers;
  buffers.reserve(views.size());
  for (const ArrayView* view : views) buffers.push_back(view->buffer);
  return buffers;
}

// (a NumPy array of the buffer's bytes, the name of its type), for platoon._arrays.wrap.
nb::tuple expose(const ConstBuffer& buffer, nb::handle owner);
nb::list expose(std::span<const Buffer> buffers, nb::handle owner);
nb::capsule own(std::shared_ptr<void> memory);

void bind_arrays(nb::module_& module);

}  // namespace platoon::python
