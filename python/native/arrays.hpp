#pragma once

// Converts between Python arrays and the library's buffers, in both directions, without copying.

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <span>
#include <vector>

#include <platoon/buffer.hpp>

#include "bindings.hpp"

namespace platoon::python {

// A Python array that was imported through DLPack, and is kept alive. A default one is empty.
struct ArrayView {
  Buffer buffer;
  nb::ndarray<nb::ro> array;
};

// The caller's Python list keeps these views alive.
using ArrayViews = std::vector<const ArrayView*>;

template <class Kind = Buffer>
std::vector<Kind> buffers_of(const ArrayViews& views) {
  std::vector<Kind> buffers;
  buffers.reserve(views.size());
  for (const ArrayView* view : views) buffers.push_back(view->buffer);
  return buffers;
}

// Returns a NumPy array of the buffer's bytes and the name of its type, which platoon._arrays.wrap
// turns into a typed array. The array keeps `owner` alive.
nb::tuple expose(const ConstBuffer& buffer, nb::handle owner);
nb::list expose(std::span<const Buffer> buffers, nb::handle owner);
// Returns a Python object that keeps `memory` alive.
nb::capsule own(std::shared_ptr<void> memory);

void bind_arrays(nb::module_& module);

}  // namespace platoon::python
