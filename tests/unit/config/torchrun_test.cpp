// torchrun's command line, and the hosts and ranks that follow from it.

#include <fmt/core.h>

#include "unit/config/launch.hpp"

namespace platoon::config {
namespace {

class Torchrun : public Launch {
 public:
  Torchrun() { verb = Verb::torchrun; }

  Plan of(const std::string& line) { return plan(split_arguments({line})); }
  doctest::String refusal(const std::string& line) { return error(split_arguments({line})); }
  std::string hosts_of(const std::string& line) { return hosts(split_arguments({line})); }

  std::string command(const std::string& line) {
    const Command made = of(line).command;
    return made.program + " " + join(made.arguments, " ");
  }

  // Such as "1/2 at a:29500".
  std::string place(const std::string& line) {
    const TorchrunSettings made = of(line).torchrun.value_or(TorchrunSettings{});
    return fmt::format("{}/{} at {}:{}", made.part.node_rank, made.part.nodes, made.master_addr,
                       made.master_port);
  }

  void allocate() {
    env.insert({{"SLURM_JOB_ID", "41"}, {"SLURM_JOB_NODELIST", "n[1-3]"}, {"SLURM_PROCID", "0"}});
  }

  void be_task(int rank, int size = 3) {
    allocate();
    env["SLURM_STEP_ID"] = "0";
    env["SLURM_STEP_NUM_TASKS"] = std::to_string(size);
    env["SLURM_PROCID"] = env["SLURM_NODEID"] = std::to_string(rank);
  }
};

TEST_CASE_FIXTURE(Torchrun, "torchrun's options have all of argparse's spellings") {
  for (const char* count : {"--nproc-per-node 3", "--nproc_per_node=3", "--nproc 3", "--np=+3",
                            "--nproc-per-node 2 --nproc_per 3", "--nproc 2 -n3"}) {
    CAPTURE(std::string(count));
    CHECK(hosts_of(std::string(count) + " t.py") == "here:3");
  }
  for (const char* streams : {"-r3", "-r 3", "-r=3", "-mr3", "--red 0:3,1:1"}) {
    CAPTURE(std::string(streams));
    CHECK_FALSE(of(std::string(streams) + " t").torchrun.value_or(TorchrunSettings{}).shows(0, 2));
  }
  CHECK(refusal("--n 2 t.py") == Has("may be any of --nnodes, --nproc-per-node"));
  CHECK(refusal("--master-port --standalone t.py") == Has("--master-port needs PORT"));
  CHECK(refusal("--standalone=1 t.py") == Has("takes no value"));
  CHECK(refusal("--nproc-per-nodes 2 t.py") == Has("did you mean --nproc-per-node?"));
  CHECK(refusal("--deta t.py") == Has("unknown option"));
  CHECK(refusal("--nproc-per-node 0 t.py") == Has("from 1 to 1024"));
  CHECK(refusal("--nproc-per-node tpu t.py") == Has("give a number, gpu"));
  CHECK(refusal("--nnodes 3:2 t.py") == Has("MIN:MAX"));
  CHECK(refusal("--master-addr= t.py") == Has("names no host"));
  CHECK(refusal("--tee 4 t.py") == Has("choice of streams"));
  CHECK(refusal("-m --no-python t") == Has("contradict"));
}

TEST_CASE_FIXTURE(Torchrun, "all that follows the script is the script's") {
  CHECK(command("-H a,b t.py --nnodes 9 -h -- -e x") == "python3 -u t.py --nnodes 9 -h -- -e x");
  CHECK(command("-- t.py -- a") == "python3 -u t.py -- a");
  CHECK(command("t.py -- a") == "python3 -u t.py a");
  CHECK(command("-m lab.fit -m") == "python3 -u -m lab.fit -m");
  CHECK(command("--no_python ./fit a") == "./fit a");
  CHECK(command("--run-path --no-python -m /t.py") == "python3 -u /t.py");
  CHECK(of("-m lab.fit").name.value == "lab.fit");
}

TEST_CASE_FIXTURE(Torchrun, "a PET_ variable yields to the line, and outranks Platoon's settings") {
  rc("[platoon]\nper-host = 7\ngpus = 4\nmax-restarts = 9\n");
  CHECK(hosts_of("t.py") == "here:1");
  env.insert({{"PET_NPROC_PER_NODE", "2"}, {"PET_MODULE", "1"}, {"PET_NO_PYTHON", "0"}});
  env.insert({{"PET_MAX_RESTARTS", "3"}, {"PET_NUMA_BINDING", "unread"}});
  CHECK(hosts_of("t") == "here:2");
  CHECK(hosts_of("--nproc-per-node gpu t") == "here");
  CHECK(hosts_of("-D cuda[0-2] t") == "here=cuda0,cuda1,cuda2");
  CHECK(command("t") == "python3 -u -m t");
  CHECK(of("t").max_restarts.value == 3);
  CHECK(of("t").max_restarts.source == "PET_MAX_RESTARTS");
}

TEST_CASE_FIXTURE(Torchrun, "the choice of Python") {
  env["_PLATOON_PYTHON"] = "/wheel/python";
  CHECK(command("t.py") == "/wheel/python -u t.py");
  rc("[platoon]\npython = /rc/python\n");
  CHECK(command("t.py") == "/rc/python -u t.py");
  env["PYTHON_EXEC"] = "/exec/wrapper";
  CHECK(command("t.py") == "/exec/wrapper -u t.py");
  CHECK(of("t.py").name.value == "t");
  CHECK(command("--run-path t.py") == "/rc/python -u t.py");
  CHECK(command("--python own t.py") == "own -u t.py");
}

TEST_CASE_FIXTURE(Torchrun, "one command starts the hosts of -H, an allocation or the rc files") {
  rc("[platoon]\nhosts = r1, r2, r3\nspares = 1\n");
  CHECK(hosts_of("t.py") == "here:1");
  CHECK(hosts_of("--nnodes 2 t.py") == "r1:1 r2:1");
  CHECK(hosts_of("--gpus 2 t.py") == "r1 r2 r3");
  CHECK(hosts_of("-H a:cuda[0,1],b --standalone t.py") == "a=cuda0,cuda1 b:1");
  CHECK(of("-H a,b,c --nnodes 2:4 t.py").min_hosts.value == 2);
  CHECK(refusal("-H a,b --nnodes 3 t.py") == Has("does not match the job's 2 hosts"));
  CHECK(refusal("-H a,b --nnodes 1 t.py") == Has("--spares"));
  CHECK(refusal("-H a,b --nnodes 2 --node-rank 1 t.py") == Has("run it once"));
  CHECK(refusal("--node-rank 1 t.py") == Has("--nnodes"));

  allocate();
  CHECK(hosts_of("t.py") == "n1:1 n2:1 n3:1");
  CHECK(hosts_of("--nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1 t.py") == "n1:1 n2:1");
  env["SLURMD_NODENAME"] = "n2";
  CHECK(hosts_of("--standalone t.py") == "here:1");
  be_task(0);
  CHECK(hosts_of("t.py") == "here:1");
  env["SLURM_PTY_PORT"] = "9";
  CHECK(hosts_of("--nnodes 3 t.py") == "n1:1 here:1 n3:1");
}

TEST_CASE_FIXTURE(Torchrun, "one command keeps the line's address only if rank 0 is there") {
  CHECK(place("--master-addr a t.py") == "0/1 at :0");
  CHECK(place("--master-addr a --master-port 7 t.py") == "0/1 at a:7");
  CHECK(place("--rdzv-endpoint [::1]:7 t.py") == "0/1 at ::1:7");
  CHECK(place("--standalone --master-port 7 --local-addr b t.py") == "0/1 at b:0");
  CHECK(place("-H a,b --nnodes 2 --master-addr a --master-port 7 t.py") == "0/1 at a:7");
  CHECK(place("-H a,b --nnodes 2 --master-addr b t.py") == "0/1 at :0");
  CHECK(place("-H a,b --nnodes 1:2 --master-addr a t.py") == "0/1 at :0");
  CHECK(place("-H a,b --master-addr 127.0.0.1 --master-port 7 t.py") == "0/1 at :7");
}

TEST_CASE_FIXTURE(Torchrun, "a copy keeps to its own host") {
  rc("[platoon]\nhosts = r1, r2, r3\nspares = 1\nexclude = head\nframework = jax\n");
  CHECK(place("--nnodes 3 --node_rank 2 --master_addr a t.py") == "2/3 at a:29500");
  CHECK(place("--nnodes 2:3 --master-addr a --master-port 7 t.py") == "0/3 at a:7");
  CHECK(hosts_of("--nnodes 2 --node-rank 0 t.py") == "here:1");
  CHECK(refusal("--nnodes 2 --node-rank 2 t.py") == Has("count the nodes from 0"));
  CHECK(refusal("--nnodes 2 --node-rank 1 --framework jax t.py") == Has("--framework cannot"));
  CHECK(refusal("--nnodes 2 --node-rank 1 --preload torch t.py") == Has("--preload cannot"));
  CHECK(refusal("--nnodes 2 --node-rank 1 --rdzv-backend etcd t.py") == Has("by -H"));
  env.insert({{"PET_NNODES", "4"}, {"PET_NODE_RANK", "3"}, {"WORLD_SIZE", "4"}, {"RANK", "3"}});
  env.insert({{"MASTER_ADDR", "job-master-0"}, {"MASTER_PORT", "23456"}});
  CHECK(place("t.py") == "3/4 at job-master-0:23456");
  CHECK(warned() == "");
}

TEST_CASE_FIXTURE(Torchrun, "a copy takes its rank from srun") {
  const std::string c10d = "--nnodes 1:4 --node-rank 0 --rdzv-backend c10d --rdzv-endpoint ";
  be_task(2);
  CHECK(place(c10d + "n1 t.py") == "2/3 at n1:29400");
  CHECK(place(c10d + "n3.lab:7 t.py") == "0/3 at n3.lab:7");
  CHECK(place("--nnodes 3 t.py") == "2/3 at n1:29500");
  CHECK(place("--nnodes 3 --node-rank 1 --master-addr a t.py") == "1/3 at a:29500");
  CHECK(refusal(c10d + "localhost t.py") == Has("name the first node, n1"));
  CHECK(refusal(c10d + "head.lab.test t.py") == Has("must be the host of node 0"));
  CHECK(refusal("--nnodes 2 t.py") == Has("does not match the 3 tasks"));
  be_task(0);
  CHECK(place(c10d + "n3 t.py") == "2/3 at n3:29400");
  CHECK(refusal(c10d + "10.0.0.9 --rdzv-conf is_host=0 t.py") == Has("host of node 0"));
  be_task(0, 1);
  env["SLURMD_NODENAME"] = "n2";
  CHECK(place(c10d + "n1 t.py") == "1/3 at n1:29400");
}

TEST_CASE_FIXTURE(Torchrun, "a copy with c10d and no launcher finds its rank, or is refused") {
  const std::string c10d = " --rdzv-backend=c10d --rdzv-endpoint=";
  CHECK(place("--nnodes 2" + c10d + "head.lab.test t.py") == "0/2 at head.lab.test:29400");
  CHECK(place("--nnodes 2" + c10d + "a t.py") == "1/2 at a:29400");
  CHECK(place("--nnodes 3 --node-rank 2" + c10d + "a:7 t.py") == "2/3 at a:7");
  CHECK(place("--nnodes 1:4" + c10d + "localhost:0 t.py") == "0/1 at :0");
  CHECK(refusal("--nnodes 3" + c10d + "a t.py") == Has("give each its --node-rank"));
  CHECK(refusal("--nnodes 2" + c10d + "localhost t.py") == Has("give each its --node-rank"));
  CHECK(refusal("--nnodes 1:4 --node-rank 1" + c10d + "a t.py") == Has("give the exact one"));
  env.insert({{"OMPI_COMM_WORLD_SIZE", "3"}, {"OMPI_COMM_WORLD_RANK", "1"}});
  CHECK(place("--nnodes 1:4" + c10d + "a t.py") == "1/3 at a:29400");

  env = {{"KUBERNETES_SERVICE_HOST", "k"}};
  host_name = "job-worker-12";
  CHECK(place("--nnodes 16" + c10d + "job-worker-0.ns:7 t.py") == "12/16 at job-worker-0.ns:7");
}

}  // namespace
}  // namespace platoon::config
