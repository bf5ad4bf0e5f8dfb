#include "launcher/hosts/transports/slurm_grants.hpp"

#include <doctest/doctest.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

TEST_CASE("a node's devices are read from its own job's details") {
  const std::string details = R"(JobId=8 HetJobId=6 HetJobOffset=2 JobName=other
     Nodes=n1 CPU_IDs=4-7 Mem=400 GRES=gpu:8(IDX:0-7)
   TresPerJob=gres:gpu:8

JobId=7 ArrayJobId=7 ArrayTaskId=1 JobName=train
   NumNodes=6 NumCPUs=12
   JOB_GRES=gpu:10
     Nodes=n[1-2,10],big CPU_IDs=0-1,4 Mem=200 GRES=gpu:2(IDX:0,2)
     Nodes=n3 CPU_IDs=0-1 Mem=200 GRES=gpu:a100:2(IDX:0,2),tape(CNT:1),gpu:t4:1(IDX:3),nic:1(IDX:0)
     Nodes=n4 CPU_IDs=0-1 Mem=200 GRES=
)";
  const auto options = [&](const config::SlurmStep& step) {
    return join(step_options(details, step), " ");
  };
  CHECK(options({"7", "n1"}) == "--jobid=7 --gres=gpu:2");
  CHECK(options({"7", "n10"}) == "--jobid=7 --gres=gpu:2");
  CHECK(options({"7", "big"}) == "--jobid=7 --gres=gpu:2");
  CHECK(options({"7", "n3"}) == "--jobid=7 --gres=gpu:3,nic:1");
  CHECK(options({"7", "n4"}) == "--jobid=7");
  CHECK(options({"8", "n1"}) == "--jobid=6 --het-group=2 --gpus=8");
}

}  // namespace
}  // namespace platoon::launcher
