// Another launcher inside the workers' command, and one around Platoon.

#include "unit/config/launch.hpp"

namespace platoon::config {
namespace {

class TwoWorkers : public Launch {
 public:
  // The end of the warning, from the colon before its command; empty if there is no warning.
  std::string advice(const std::string& command, const std::string& options = "-n 2") {
    plan(split_arguments({options + " -- " + command}));
    if (warnings.empty()) return "";
    return std::string(trim(warnings.substr(warnings.find("place: ") + 7)));
  }
};

TEST_CASE_FIXTURE(TwoWorkers, "a launcher in the command gets the line without it") {
  for (const char* launcher : {
           "torchrun --nnodes 2 --node-rank 0 --nproc-per-node 2",
           "python -m torch.distributed.launch --use_env",
           "accelerate launch --config_file a/b.yaml --multi_gpu --use_fsdp",
           "deepspeed --num_gpus=2",
           "fabric run --devices 2",
           "horovodrun -np 2 -H localhost:2 python",
           "mpirun --allow-run-as-root --mca btl ^openib -x A --hostfile ./hosts python",
           "mpiexec.hydra -genv A 1 -ppn 2 python",
           "srun -n2 --mpi=pmix -m cyclic python",
           "flux run -N 1 python",
       }) {
    CAPTURE(std::string(launcher));
    CHECK(advice(std::string(launcher) + " train.py --lr 'a b'") ==
          "platoon run -n 2 -- python train.py --lr 'a b'");
  }
  CHECK(advice("deepspeed --module lab.fit") == "platoon run -n 2 -- python -m lab.fit");
  CHECK(advice("mpirun --some-switch ./fit") == "platoon run -n 2 -- ./fit");
  CHECK(advice("deepspeed --no_python ./fit") == "platoon run -n 2 -- ./fit");
  CHECK(advice("mpirun -np 8 ./fit", "-H a b --cpu") == "platoon run -H a,b -n 4 --cpu -- ./fit");
  CHECK(advice("uv run --frozen torchrun --nproc_per_node=4 t.py") ==
        "platoon run -n 4 -- uv run --frozen python t.py");
  CHECK(advice("env A=hunter2 torchrun t.py", "-e B=hunter2") ==
        "platoon run -e B=... -- env A=... python t.py");
}

TEST_CASE_FIXTURE(TwoWorkers, "torchrun in the command gets the line for platoon torchrun") {
  for (const char* launcher :
       {"torchrun", "python -u -m torch.distributed.run", "python /torchrun"}) {
    CHECK(advice(std::string(launcher) + " -m lab.fit 'a b'") ==
          "platoon torchrun -n 2 -m lab.fit 'a b'");
  }
  CHECK(advice("torchrun --nnodes=2 --nproc_per_node 4 -t 3 t.py", "-H a b -n 2") ==
        "platoon torchrun -H a,b --nnodes=2 --nproc_per_node 4 -t 3 t.py");
}

TEST_CASE_FIXTURE(TwoWorkers, "a launcher in a shell script") {
  write("run.sh",
        "#!/bin/bash\n# torchrun old.py\nif [ -d x ]; then\n  echo 'a; b'\nfi\n"
        "cd x && OMP=1 torchrun $OPTIONS \\\n  --standalone train.py \"$@\" | tee log\n");
  for (const char* command : {"./run.sh", "bash -eu run.sh", "nice bash run.sh"}) {
    CHECK(advice(command) == "OMP=... python train.py \"$@\"");
  }
  CHECK(advice("bash -lc 'conda activate a; exec deepspeed train.py'") == "exec python train.py");
}

TEST_CASE_FIXTURE(TwoWorkers, "a command that makes one job gets no warning") {
  write("either.sh", "if [ -z \"$RANK\" ]; then\n  torchrun t.py\nelse\n  python t.py\nfi\n");
  write("early.sh", "if [ -n \"$RANK\" ]; then exec python t.py; fi\ntorchrun t.py\n");
  write("guarded.sh", "[ -z \"$RANK\" ] && exec torchrun t.py\npython t.py\n");
  write("usage.sh", "cat <<EOF\ntorchrun t.py\nEOF\necho torchrun t.py\n");
  for (const char* command :
       {"python train.py --strategy deepspeed x", "./train --launcher torchrun x",
        "python -m deepspeed.env_report x", "conda run -n deepspeed python train.py",
        "python -c 'import deepspeed' x", "accelerate env", "mpirun --version",
        "which torchrun mpirun", "env", "bash", "torchrun -", "mpirun --mca", "sh either.sh",
        "sh early.sh", "sh guarded.sh", "sh usage.sh", "sh missing.sh"}) {
    CAPTURE(std::string(command));
    CHECK(advice(command) == "");
  }
  CHECK(advice("mpirun -n 4 ./fit", "--cpu") == "");
  CHECK(advice("torchrun --nnodes 2 --rdzv-endpoint a t.py", "-H a,b --cpu") == "");
  CHECK(advice("torchrun --standalone t.py", "-H a,b --cpu") != "");
}

TEST_CASE_FIXTURE(Launch, "a launcher that is one of several says that it runs alone") {
  const std::string spec = R"({"cluster": {"chief": ["a:1"], "worker": ["b:1"]}})";
  for (const Environment& job :
       std::vector<Environment>{{{"WORLD_SIZE", "3"}, {"RANK", "1"}, {"PET_NNODES", "3"}},
                                {{"PET_NNODES", "1:4"}},
                                {{"WORLD_SIZE", "2"}, {"RANK", "0"}},
                                {{"WORLD_SIZE", "8"}, {"NODE_RANK", "1"}},
                                {{"OMPI_COMM_WORLD_SIZE", "2"}},
                                {{"PMI_SIZE", "2"}},
                                {{"PMIX_RANK", "1"}},
                                {{"FLUX_JOB_ID", "f1"}, {"FLUX_JOB_SIZE", "2"}},
                                {{"_CONDOR_NPROCS", "2"}},
                                {{"SM_HOSTS", R"(["algo-1","algo-2"])"}},
                                {{"CLUSTER_SPEC", spec}},
                                {{"TF_CONFIG", spec}},
                                {{"AZ_BATCH_NODE_LIST", "10.0.0.4;10.0.0.5"}},
                                {{"SKYPILOT_NUM_NODES", "2"}},
                                {{"AWS_BATCH_JOB_NUM_NODES", "2"}},
                                {{"NUM_PROCESSES", "2"}, {"COORDINATOR_ADDRESS", "a"}},
                                {{"VC_MASTER_NUM", "1"}, {"VC_WORKER_NUM", "1"}},
                                {{"JOBSET_NAME", "j"}, {"JOB_COMPLETION_INDEX", "1"}},
                                {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NUM_NODES", "2"}},
                                {{"RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"}}}) {
    env = job;
    CAPTURE(job.begin()->first);
    CHECK(warned_by({}) == Has("this job runs alone"));
    CHECK(warned_by({"-D", "cuda0"}) == Has("this job runs alone"));
    CHECK(warned_by({"-H", "localhost"}) == "");
  }
}

TEST_CASE_FIXTURE(Launch, "only the first of several launchers may take all hosts") {
  env = {{"SKYPILOT_NUM_NODES", "2"}, {"SKYPILOT_NODE_RANK", "0"}};
  CHECK(warned_by({"-H", "head,a"}) == "");
  env["SKYPILOT_NODE_RANK"] = "1";
  CHECK(warned_by({"-H", "head,a"}) == Has("SkyPilot"));

  env = {{"LSB_JOBID", "7"}, {"LSB_MCPU_HOSTS", "head 2"}, {"PMI_SIZE", "2"}, {"PMI_RANK", "0"}};
  CHECK(warned_by({}) == "");
  env["PMI_RANK"] = "1";
  CHECK(warned_by({}) == Has("PMI_SIZE"));
}

TEST_CASE_FIXTURE(Launch, "a launcher that is the only one gets no warning") {
  for (const Environment& job : std::vector<Environment>{
           {{"WORLD_SIZE", "1"}, {"RANK", "0"}, {"PET_NNODES", "1"}},
           {{"WORLD_SIZE", "8"}},
           {{"NUM_PROCESSES", "8"}},
           {{"PMIX_RANK", "0"}},
           {{"SM_HOSTS", R"(["algo-1"])"}},
           {{"TF_CONFIG", "{"}},
           {{"CLUSTER_SPEC", R"({"cluster": {"workerpool0": ["a:1"]}})"}},
           {{"FLUX_URI", "local:///run/flux/local"}, {"FLUX_JOB_ID", "f1"}, {"FLUX_JOB_SIZE", "1"}},
           {{"JOB_COMPLETION_INDEX", "3"}},
           {{"SLURM_JOB_NUM_NODES", "2"}},
           {{"VC_WORKER_NUM", "1"}}}) {
    env = job;
    CAPTURE(job.begin()->first);
    CHECK(warned_by({}) == "");
  }
}

}  // namespace
}  // namespace platoon::config
