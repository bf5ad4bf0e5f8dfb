#pragma once

// The minibatches that a Controller sends and a Worker receives: lists of arrays with shapes.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <platoon/buffer.hpp>
#include <platoon/error.hpp>

namespace platoon {

// One array of a minibatch: in host memory, in row-major order.
struct Array {
  ConstBuffer elements;
  std::vector<std::size_t> shape;
  // Empty, unless no DataType fits the elements. It then holds NumPy's description of them, and
  // `elements` holds their bytes.
  std::string format = {};
  // In a received array, this keeps the elements alive.
  std::shared_ptr<void> owner = {};

  template <Element T>
  std::span<const T> as() const {
    if (elements.type() != data_type_of<T>()) throw Error("a minibatch's array is of another type");
    return {static_cast<const T*>(elements.data()), elements.count()};
  }
};

using Minibatch = std::vector<Array>;

}  // namespace platoon
