// Binds the central parameters, and the synchronous and asynchronous training rules.

#include <nanobind/stl/optional.h>

#include <platoon/global_dynamics.hpp>
#include <platoon/param_sync.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace platoon::python {
namespace {

using param_sync::CentralParameters;
using param_sync::Locking;

// The list of views that this thread passed to the current call. It owns the arrays that a Python
// rule is given, so they stay valid if the rule keeps them.
thread_local nb::handle current_views;

class PythonRule final : public param_sync::Rule {
 public:
  PythonRule(nb::callable on_update, nb::callable on_rebase)
      : update_(std::move(on_update)), rebase_(std::move(on_rebase)) {}
  ~PythonRule() override {
    const nb::gil_scoped_acquire locked;
    update_.reset();
    rebase_.reset();
  }

  void update(std::span<const Buffer> local, std::span<const Buffer> /*central*/) override {
    call(update_, local);
  }
  void rebase(std::span<const Buffer> local) override { call(rebase_, local); }

 private:
  static void call(const nb::object& function, std::span<const Buffer> local) {
    const nb::gil_scoped_acquire locked;
    function(expose(local, current_views));
  }

  nb::object update_;
  nb::object rebase_;
};

// Calls `use` with the views' buffers, without the GIL.
void with_buffers(const nb::list& views, const auto& use) {
  const std::vector<Buffer> local = buffers_of(nb::cast<ArrayViews>(views));
  current_views = views;
  const GilRelease released;
  use(local);
}

template <void (CentralParameters::*method)(std::span<const Buffer>, Locking)>
void call_with_views(CentralParameters& central, const nb::list& views, bool locked) {
  with_buffers(views, [&](std::span<const Buffer> local) {
    (central.*method)(local, static_cast<Locking>(locked));
  });
}

void bind_param_sync(nb::module_& module) {
  nb::class_<CentralParameters>(module, "CentralParameters")
      .def("init",
           [](CentralParameters& central, const nb::list& views, nb::callable update,
              nb::callable rebase) {
             const auto rule = std::make_shared<PythonRule>(std::move(update), std::move(rebase));
             with_buffers(views, [&](std::span<const Buffer> local) { central.init(local, rule); });
           })
      .def("sync", call_with_views<&CentralParameters::sync>)
      .def("copy_to_local", call_with_views<&CentralParameters::copy_to_local>)
      .def("copy_to_central", call_with_views<&CentralParameters::copy_to_central>)
      .def("values",
           [](CentralParameters& central) { return expose(central.values(), nb::find(&central)); })
      .def(
          "lock",
          [](CentralParameters& central, Timeout timeout) {
            return central.try_lock_for(to_duration(timeout));
          },
          nb::arg("timeout").none(), ReleasesGil())
      .def("unlock", &CentralParameters::unlock, ReleasesGil());

  module.def(
      "easgd",
      [](const ArrayViews& local, const ArrayViews& central, double alpha) {
        param_sync::Easgd(alpha).update(buffers_of(local), buffers_of(central));
      },
      ReleasesGil());
  nb::class_<param_sync::Asgd>(module, "Asgd")
      .def(nb::init<>())
      .def(
          "update",
          [](param_sync::Asgd& rule, const ArrayViews& local, const ArrayViews& central) {
            rule.update(buffers_of(local), buffers_of(central));
          },
          ReleasesGil())
      .def(
          "rebase",
          [](param_sync::Asgd& rule, const ArrayViews& local) { rule.rebase(buffers_of(local)); },
          ReleasesGil());
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_param_sync(module);
  nb::class_<GlobalDynamics>(module, "GlobalDynamics")
      .def(nb::init<const Group&>())
      .def(
          "sgd",
          [](GlobalDynamics& self, const ArrayViews& updates, Op op) {
            self.sgd(buffers_of(updates), op);
          },
          ReleasesGil())
      .def(
          "easgd",
          [](GlobalDynamics& self, const ArrayViews& local, const ArrayViews& central,
             double alpha) { self.easgd(buffers_of(local), buffers_of(central), alpha); },
          ReleasesGil())
      .def(
          "downpour",
          [](GlobalDynamics& self, const ArrayViews& local, const ArrayViews& accumulated,
             const ArrayViews& global, Op op) {
            self.downpour(buffers_of(local), buffers_of(accumulated), buffers_of(global), op);
          },
          ReleasesGil());
}

}  // namespace platoon::python
