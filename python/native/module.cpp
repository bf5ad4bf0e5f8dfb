// Defines the extension module platoon._native, and binds Worker and Controller. The module mirrors
// the C++ library; python/platoon builds the public Python API on it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <stdexcept>

#include <platoon/controller.hpp>
#include <platoon/detail/process_group.hpp>
#include <platoon/worker.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace platoon::python {
namespace {

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }
std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

class PythonController final : public Controller {
 public:
  PythonController() { set_interrupt_check(check_signals); }

  int serve_with(nb::handle handler) {
    handler_ = handler;
    const GilRelease released;
    return serve();
  }

  // An Exception from the handler becomes an Error, which fails the job. Anything else, such as
  // SystemExit, propagates out of `serve`.
  std::string handle_control(const std::string& name, int rank, const std::string& info) override {
    const nb::gil_scoped_acquire locked;
    try {
      return as_string(nb::cast<nb::bytes>(handler_(name, rank, as_bytes(info))));
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_Exception)) throw Error(nb::str(error.value()).c_str());
      error.restore();
      throw PythonErrorSet();
    }
  }

 private:
  nb::handle handler_;
};

using OutgoingArray = std::tuple<const ArrayView*, std::vector<std::size_t>, std::string>;

bool send_minibatch(PythonController& controller, const std::vector<OutgoingArray>& arrays) {
  Minibatch batch;
  for (const auto& [view, shape, format] : arrays) batch.push_back({view->buffer, shape, format});
  return controller.send_minibatch(batch);
}

nb::object receive_minibatch(Worker& worker, Timeout timeout) {
  const std::optional<Minibatch> batch = [&] {
    const GilRelease released;
    return worker.receive_minibatch(to_duration(timeout));
  }();
  if (!batch) return nb::none();
  nb::list arrays;
  for (const Array& array : *batch) {
    arrays.append(
        nb::make_tuple(expose(array.elements, own(array.owner)), array.shape, array.format));
  }
  return arrays;
}

nb::bytes ask_controller(const std::string& name, const nb::bytes& info) {
  std::string question = as_string(info);
  return as_bytes([&] {
    const GilRelease released;
    return detail::ask_controller(name, std::move(question), check_signals);
  }());
}

void bind_worker(nb::module_& module) {
  nb::class_<Worker, Group>(module, "Worker")
      .def_prop_ro("local_rank", &Worker::local_rank)
      .def_prop_ro("local_size", &Worker::local_size)
      .def_prop_ro("device_index", &Worker::device_index)
      .def("close", &Worker::close, ReleasesGil())
      .def(
          "group",
          [](Worker& worker, const std::vector<int>& ranks) { return worker.group(ranks); },
          ReleasesGil())
      .def("allocate",
           [](Worker& worker, std::size_t bytes) {
             const std::shared_ptr<void> memory = worker.allocate(bytes, DataType::uint8);
             return expose({memory.get(), bytes, DataType::uint8}, own(memory));
           })
      .def(
          "request",
          [](Worker& worker, const std::string& name, const std::string& info, Timeout timeout) {
            return worker.request(name, info, to_duration(timeout));
          },
          nb::arg("name"), nb::arg("info"), nb::arg("timeout").none(), ReleasesGil())
      .def("receive_minibatch", receive_minibatch, nb::arg("timeout").none())
      .def("central_parameters", &Worker::central_parameters, nb::rv_policy::reference);

  // The worker is never destroyed, because a daemon thread may be waiting in it while the
  // interpreter exits.
  module.def(
      "join", [] { return new Worker(check_signals); }, nb::rv_policy::reference, ReleasesGil());
}

void bind_controller(nb::module_& module) {
  module.def("ask_controller", ask_controller);
  nb::class_<PythonController>(module, "Controller")
      .def(nb::init<>())
      .def_prop_ro("devices", [](const PythonController& self) { return self.devices(); })
      .def("serve", &PythonController::serve_with)
      .def(
          "fail_job",
          [](PythonController& self, const std::string& reason) { self.fail_job(reason); },
          ReleasesGil())
      .def(
          "open_minibatches",
          [](PythonController& self, std::size_t most) { self.open_minibatches(most); },
          ReleasesGil())
      .def("send_minibatch", send_minibatch, ReleasesGil())
      .def(
          "close_minibatches", [](PythonController& self) { self.close_minibatches(); },
          ReleasesGil());
}

}  // namespace
}  // namespace platoon::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace platoon::python;
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const PythonErrorSet&) {  // NOLINT(bugprone-empty-catch): the error is set already
    } catch (const platoon::Error& error) {
      PyErr_SetString(nb::module_::import_("platoon.util").attr("PlatoonError").ptr(),
                      error.what());
    }
  });
  bind_arrays(module);
  bind_collectives(module);
  bind_training(module);
  bind_worker(module);
  bind_controller(module);
}
