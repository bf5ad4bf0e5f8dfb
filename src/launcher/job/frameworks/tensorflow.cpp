#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher::frameworks {
namespace {

void set_tensorflow_variables(WorkerSetup& worker) {
  worker.set(
      "TF_CONFIG",
      fmt::format(R"({{"cluster":{{"worker":["{}"]}},"task":{{"type":"worker","index":{}}}}})",
                  join(worker.endpoints(), R"(",")"), worker.rank()));
}

}  // namespace

const Framework kTensorFlow{.name = "tensorflow",
                            .set_variables = set_tensorflow_variables,
                            .needs_worker_ports = true,
                            .takes_every_gpu = true};

}  // namespace platoon::launcher::frameworks
