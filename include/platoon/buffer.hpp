#pragma once

// The views through which operations take their data, in host or GPU memory.

#include <cstddef>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#include <platoon/types.hpp>

struct CUstream_st;

namespace platoon {

// The same type as cudaStream_t and CUstream. Null is the legacy default stream.
using CudaStream = CUstream_st*;

// A view of elements that an operation reads. It owns nothing. In host memory the elements need no
// alignment.
class ConstBuffer {
 public:
  ConstBuffer() = default;
  ConstBuffer(const void* data, std::size_t count, DataType type)
      : data_(data), count_(count), type_(type) {}
  // Views memory of this worker's GPU. Operations on it are ordered with the work in `stream`.
  ConstBuffer(const void* data, std::size_t count, DataType type, CudaStream stream)
      : data_(data), count_(count), type_(type), is_on_gpu_(true), stream_(stream) {}

  // Views a span, vector, array or anything else with data() and size().
  template <class Array>
  requires Element<detail::ElementOf<const Array>> ConstBuffer(const Array& array)
      : ConstBuffer(std::data(array), std::size(array),
                    data_type_of<detail::ElementOf<const Array>>()) {}

  const void* data() const { return data_; }
  std::size_t count() const { return count_; }
  DataType type() const { return type_; }
  std::size_t bytes() const { return count_ * size_of(type_); }
  bool is_on_gpu() const { return is_on_gpu_; }
  CudaStream stream() const { return stream_; }

 private:
  const void* data_ = nullptr;
  std::size_t count_ = 0;
  DataType type_ = DataType::uint8;
  bool is_on_gpu_ = false;
  CudaStream stream_ = nullptr;
};

// A view of elements that an operation may write.
class Buffer : public ConstBuffer {
 public:
  Buffer() = default;
  Buffer(void* data, std::size_t count, DataType type) : ConstBuffer(data, count, type) {}
  Buffer(void* data, std::size_t count, DataType type, CudaStream stream)
      : ConstBuffer(data, count, type, stream) {}

  template <class Array>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload)
  requires(Element<detail::ElementOf<Array>> && !std::is_const_v<detail::ElementOf<Array>>)
      Buffer(Array&& array)
      : ConstBuffer(array) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void* data() const { return const_cast<void*>(ConstBuffer::data()); }
};

// Returns a Buffer in GPU memory, or a ConstBuffer if T is const.
template <Element T>
auto on_gpu(T* data, std::size_t count, CudaStream stream = nullptr) {
  using Result = std::conditional_t<std::is_const_v<T>, ConstBuffer, Buffer>;
  return Result(data, count, data_type_of<T>(), stream);
}

// The array that Worker::allocate returns. Copies share the elements, and may outlive the worker.
template <Element T>
class SharedArray {
 public:
  SharedArray() = default;
  SharedArray(std::shared_ptr<void> memory, std::size_t size)
      : memory_(std::move(memory)), size_(size) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  std::size_t size() const { return size_; }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](std::size_t index) const { return data()[index]; }

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

}  // namespace platoon
