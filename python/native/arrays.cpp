#include "arrays.hpp"

#include <cstdint>

#include <platoon/detail/process_group.hpp>

namespace platoon::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeName {
  DataType type;
  Code code;
  const char* name;
};

// In the order of DataType.
constexpr TypeName kTypes[] = {
    {DataType::boolean, Code::Bool, "bool"},
    {DataType::int8, Code::Int, "int8"},
    {DataType::int16, Code::Int, "int16"},
    {DataType::int32, Code::Int, "int32"},
    {DataType::int64, Code::Int, "int64"},
    {DataType::uint8, Code::UInt, "uint8"},
    {DataType::uint16, Code::UInt, "uint16"},
    {DataType::uint32, Code::UInt, "uint32"},
    {DataType::uint64, Code::UInt, "uint64"},
    {DataType::float16, Code::Float, "float16"},
    {DataType::bfloat16, Code::Bfloat, "bfloat16"},
    {DataType::float32, Code::Float, "float32"},
    {DataType::float64, Code::Float, "float64"},
    {DataType::complex64, Code::Complex, "complex64"},
    {DataType::complex128, Code::Complex, "complex128"},
};

constexpr const char* kUnsupportedType =
    "Platoon takes arrays of bool, integers, floats of 16 to 64 bits, and complex numbers";

DataType type_of(nb::dlpack::dtype dtype) {
  for (const TypeName& known : kTypes) {
    if (dtype.code == static_cast<std::uint8_t>(known.code) && dtype.lanes == 1 &&
        dtype.bits == 8 * size_of(known.type)) {
      return known.type;
    }
  }
  throw nb::type_error(kUnsupportedType);
}

bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  std::int64_t stride = 1;
  for (std::size_t axis = array.ndim(); array.size() > 0 && axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
    stride *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

nb::ndarray<nb::ro> import_array(nb::handle source, bool writable) {
  if (nb::ndarray<> array; nb::try_cast(source, array, false)) return nb::ndarray<nb::ro>(array);
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(source, array, false)) throw nb::type_error(kUnsupportedType);
  if (writable) throw nb::value_error("this array is read-only, but Platoon must write to it");
  return array;
}

// `is_bool` is for PyTorch before 2.0, which exports bool only as uint8.
ArrayView make_view(nb::handle source, bool writable, std::uintptr_t stream, bool is_bool) {
  nb::ndarray<nb::ro> array = import_array(source, writable);
  if (!is_contiguous(array)) {
    throw nb::value_error("this array is not contiguous in row-major order; pass a copy that is");
  }
  const DataType type = is_bool ? DataType::boolean : type_of(array.dtype());
  void* const data = const_cast<void*>(array.data());
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return {{data, array.size(), type}, array};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return {{data, array.size(), type, reinterpret_cast<CudaStream>(stream)}, array};
    default:
      throw nb::value_error(
          "this array is neither in host memory nor on an NVIDIA GPU; copy it to the host");
  }
}

}  // namespace

nb::tuple expose(const ConstBuffer& buffer, nb::handle owner) {
  static std::uint64_t nothing;  // NumPy takes no null pointer
  void* const data = buffer.bytes() == 0 ? &nothing : const_cast<void*>(buffer.data());
  nb::ndarray<nb::numpy, std::uint8_t> bytes(data, {buffer.bytes()}, owner);
  return nb::make_tuple(bytes.cast(nb::rv_policy::reference),
                        kTypes[static_cast<int>(buffer.type())].name);
}

nb::list expose(std::span<const Buffer> buffers, nb::handle owner) {
  nb::list exposed;
  for (const Buffer& buffer : buffers) exposed.append(expose(buffer, owner));
  return exposed;
}

nb::capsule own(std::shared_ptr<void> memory) {
  using Owner = std::shared_ptr<void>;
  return {new Owner(std::move(memory)),
          [](void* owner) noexcept { delete static_cast<Owner*>(owner); }};
}

void bind_arrays(nb::module_& module) {
  nb::class_<ArrayView>(module, "View")
      .def(nb::init<>())
      .def("__init__",
           [](ArrayView* view, nb::handle source, bool writable, std::uintptr_t stream,
              bool is_bool) { new (view) ArrayView(make_view(source, writable, stream, is_bool)); })
      .def_prop_ro(
          "dtype",
          [](const ArrayView& view) { return kTypes[static_cast<int>(view.buffer.type())].name; })
      .def(
          "wait_for_stream",
          [](const ArrayView& view) { detail::wait_for_stream(view.buffer, check_signals); },
          ReleasesGil())
      .def_prop_ro("is_on_gpu", [](const ArrayView& view) { return view.buffer.is_on_gpu(); })
      .def_prop_ro("shape", [](const ArrayView& view) {
        return std::vector<std::int64_t>(view.array.shape_ptr(),
                                         view.array.shape_ptr() + view.array.ndim());
      });
}

}  // namespace platoon::python
