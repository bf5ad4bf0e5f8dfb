// Exercises the C++ training API: requests, minibatches, and the synchronous and asynchronous
// rules. It runs as the controller if it gets the arguments that the launcher gives a controller,
// and otherwise as a worker.

#include <array>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <thread>

#include <platoon/controller.hpp>
#include <platoon/global_dynamics.hpp>
#include <platoon/worker.hpp>

namespace {

constexpr int kBatches = 30;

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

class Greeter final : public platoon::Controller {
  std::string handle_control(const std::string& name, int rank, const std::string& info) override {
    if (name != "greet") throw std::runtime_error("no such request");
    return "[" + std::to_string(rank) + "," + info + "]";
  }
};

int control() {
  Greeter controller;
  const std::jthread sender([&] {
    for (int batch = 1; batch <= kBatches; ++batch) {
      const std::vector<float> rows(6, static_cast<float>(batch));
      if (!controller.send_minibatch({{rows, {2, 3}}, {std::span(&batch, 1), {}}})) return;
    }
    controller.close_minibatches();
  });
  return controller.serve();
}

void train_asynchronously(platoon::Worker& worker) {
  std::array<double, 1> sum{};
  const std::array<platoon::Buffer, 1> local{sum};
  platoon::param_sync::CentralParameters& central = worker.central_parameters();
  central.init(local, std::make_shared<platoon::param_sync::Asgd>());
  while (const auto batch = worker.receive_minibatch()) {
    expect((*batch)[0].shape == std::vector<std::size_t>{2, 3}, "the shape");
    expect((*batch)[0].as<float>()[5] == static_cast<float>((*batch)[1].as<int>()[0]),
           "the values");
    sum[0] += (*batch)[0].as<float>()[0];
    central.sync(local);
  }
  worker.barrier();
  const std::lock_guard lock(central);
  std::printf("central %g\n", *static_cast<const double*>(central.values()[0].data()));
}

void train_synchronously(platoon::Worker& worker) {
  std::array<float, 1> local{static_cast<float>(worker.global_rank())};
  std::array<float, 1> central{4};
  const platoon::Buffer locals[] = {local};
  const platoon::Buffer centrals[] = {central};
  platoon::GlobalDynamics(worker).easgd(locals, centrals, 0.25);
  std::printf("easgd %g %g\n", local[0], central[0]);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an error is to end the program.
int main(int argc, char** argv) {
  if (argc > 2) return control();
  platoon::Worker worker;
  std::printf("%s\n", worker.request(argc > 1 ? argv[1] : "greet", "true").c_str());
  train_asynchronously(worker);
  train_synchronously(worker);
}
