// Binds Group, Handle and their operations, and the process groups of the PyTorch back end.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <platoon/detail/process_group.hpp>
#include <platoon/group.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace platoon::python {
namespace {

using Sizes = std::vector<std::size_t>;

template <class Result>
void bind_operations(nb::module_& module, const char* name) {
  using Self = Operations<Result>;
  using In = const ArrayView&;
  // clang-format off
  nb::class_<Self>(module, name)
      .def("barrier", &Self::barrier, ReleasesGil())
      .def("broadcast", [](Self& self, In array, int root) {
        return self.broadcast(array.buffer, root); }, ReleasesGil())
      .def("all_reduce", [](Self& self, In in, In out, Op op) {
        return self.all_reduce(in.buffer, out.buffer, op); }, ReleasesGil())
      .def("reduce", [](Self& self, In in, In out, Op op, int root) {
        return self.reduce(in.buffer, out.buffer, op, root); }, ReleasesGil())
      .def("all_gather", [](Self& self, In in, In out, const Sizes& counts) {
        return self.all_gather(in.buffer, out.buffer, counts); }, ReleasesGil())
      .def("gather", [](Self& self, In in, In out, int root, const Sizes& counts) {
        return self.gather(in.buffer, out.buffer, root, counts); }, ReleasesGil())
      .def("reduce_scatter", [](Self& self, In in, In out, Op op, const Sizes& counts) {
        return self.reduce_scatter(in.buffer, out.buffer, op, counts); }, ReleasesGil())
      .def("scatter", [](Self& self, In in, In out, int root, const Sizes& counts) {
        return self.scatter(in.buffer, out.buffer, root, counts); }, ReleasesGil())
      .def("all_to_all", [](Self& self, In in, In out, const Sizes& sent, const Sizes& received) {
        return self.all_to_all(in.buffer, out.buffer, sent, received); }, ReleasesGil())
      .def("grouped_broadcast", [](Self& self, const ArrayViews& arrays, int root) {
        return self.grouped_broadcast(buffers_of(arrays), root); }, ReleasesGil())
      .def("grouped_all_reduce", [](Self& self, const ArrayViews& arrays, Op op) {
        return self.grouped_all_reduce(buffers_of(arrays), op); }, ReleasesGil())
      .def("grouped_all_gather", [](Self& self, const ArrayViews& in, const ArrayViews& out) {
        return self.grouped_all_gather(buffers_of<ConstBuffer>(in), buffers_of(out)); }, ReleasesGil())
      .def("grouped_reduce_scatter", [](Self& self, const ArrayViews& in, const ArrayViews& out, Op op) {
        return self.grouped_reduce_scatter(buffers_of<ConstBuffer>(in), buffers_of(out), op); },
        ReleasesGil())
      .def("send", [](Self& self, In array, int destination) {
        return self.send(array.buffer, destination); }, ReleasesGil())
      .def("receive", [](Self& self, In array, int source) {
        return self.receive(array.buffer, source); }, ReleasesGil());
  // clang-format on
}

void bind_process_group(nb::module_& module) {
  using Self = detail::ProcessGroup;
  // clang-format off
  nb::class_<Self, Group>(module, "Team")
      .def("send_tagged", [](Self& self, const ArrayView& array, int destination, int tag) {
        return self.send_tagged(array.buffer, destination, tag); }, ReleasesGil())
      .def("receive_tagged", [](Self& self, const ArrayView& array, int source, int tag) {
        return self.receive_tagged(array.buffer, source, tag); }, ReleasesGil())
      .def("set_timeout", [](Self& self, Timeout timeout) {
        self.set_timeout(to_duration(timeout)); }, nb::arg("timeout").none())
      .def("abort", &Self::abort, ReleasesGil())
      .def("check_not_failed", &Self::check_not_failed, ReleasesGil())
      .def("close", &Self::close, ReleasesGil());
  // clang-format on

  module.def("job_place", &detail::job_place, ReleasesGil());
  // The group is never destroyed, because a daemon thread may be waiting in it while the
  // interpreter exits.
  module.def(
      "open_team",
      [](const std::string& name, const std::vector<int>& ranks, Timeout timeout) {
        return new Self(name, ranks, to_duration(timeout), check_signals);
      },
      nb::arg("name"), nb::arg("ranks"), nb::arg("timeout").none(), nb::rv_policy::reference,
      ReleasesGil());
}

}  // namespace

void bind_collectives(nb::module_& module) {
  nb::enum_<Op>(module, "Op")
      .value("sum", Op::sum)
      .value("product", Op::product)
      .value("min", Op::min)
      .value("max", Op::max)
      .value("average", Op::average)
      .value("bit_and", Op::bit_and)
      .value("bit_or", Op::bit_or)
      .value("bit_xor", Op::bit_xor);

  nb::class_<Handle>(module, "Handle")
      .def(
          "wait",
          [](Handle& handle, Timeout timeout) { return handle.wait_for(to_duration(timeout)); },
          nb::arg("timeout").none(), ReleasesGil())
      .def_prop_ro("source", &detail::source_of);

  bind_operations<void>(module, "Blocking");
  bind_operations<Handle>(module, "Nonblocking");
  nb::class_<Group, Operations<void>>(module, "Group")
      .def_prop_ro("rank", &Group::rank)
      .def_prop_ro("size", &Group::size)
      .def("nonblocking", &Group::async)
      .def("split", &Group::split, ReleasesGil());
  bind_process_group(module);
}

}  // namespace platoon::python
