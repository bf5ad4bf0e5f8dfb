#include "unit/config/launch.hpp"

namespace platoon::config {
namespace {

class InSlurm : public Launch {
 public:
  InSlurm() { env.insert({{"SLURM_JOB_ID", "41"}, {"SLURM_JOB_NODELIST", "n[08-10],big"}}); }

  // Such as "41/n08 -": each host's job and node, if it is reached by srun.
  std::string steps(const Strings& arguments = {}) {
    Strings parts;
    for (const Host& host : plan(arguments).hosts) {
      parts.push_back(host.step ? host.step->job + "/" + host.step->node : "-");
    }
    return join(parts, " ");
  }
};

TEST_CASE_FIXTURE(InSlurm, "an allocation outranks the rc files, and -D applies to all its hosts") {
  rc("[platoon]\nhosts = a b c d e f\nspares = 4\n");
  CHECK(hosts() == "n08 n09 n10 big");
  CHECK(steps() == "41/n08 41/n09 41/n10 41/big");
  CHECK(plan().hosts[0].source == "SLURM_JOB_NODELIST");
  CHECK(plan().spares.value == 0);
  CHECK(hosts({"-D", "cuda1", "--exclude", "n[08-09]"}) == "n10=cuda1 big=cuda1");

  env.erase("SLURM_JOB_NODELIST");
  CHECK(hosts() == "a b c d e f");
}

TEST_CASE_FIXTURE(InSlurm, "named hosts must lie within the allocation") {
  CHECK(hosts({"-H", "BIG.lab.test:2,n09"}) == "big:2 n09");
  CHECK(steps({"-H", "big,ada@n09"}) == "41/big -");
  CHECK(error({"-H", "n11"}) == Has("'n11' is not a host of Slurm job 41, which has n08, n09"));
  CHECK(error({"-H", "localhost"}) == Has("unset SLURM_JOB_ID"));
  CHECK(error({"-H", "big,big.lab.test"}) == Has("a second time"));
  env["PLATOON_HOSTS"] = "n10";
  CHECK(hosts({"-D", "cuda0"}) == "n10=cuda0");
  env["PLATOON_HOSTS"] = "other";
  CHECK(error() == Has("PLATOON_HOSTS: 'other'"));
}

TEST_CASE_FIXTURE(InSlurm, "tasks count CPU workers, and only if the job has asked for tasks") {
  env["SLURM_JOB_NODELIST"] = "a,b,c";
  env["SLURM_TASKS_PER_NODE"] = "2(x2),1";
  CHECK(hosts({"--cpu"}) == "a=cpu0 b=cpu0 c=cpu0");
  env["SLURM_NTASKS"] = "5";
  CHECK(hosts({"--cpu"}) == "a=cpu0,cpu1 b=cpu0,cpu1 c=cpu0");
  CHECK(hosts({"--cpu", "-n", "1", "-H", "a,c:2"}) == "a=cpu0 c=cpu0,cpu1");
  CHECK(hosts() == "a b c");
  for (const char* bad : {"2(x)", "(x3)", "2(x99999)", "2,,1", "(x"}) {
    env["SLURM_TASKS_PER_NODE"] = bad;
    CHECK(error() == Has("SLURM_TASKS_PER_NODE"));
  }
}

TEST_CASE_FIXTURE(InSlurm, "this machine is a step too, unless the job has no other host") {
  env["SLURMD_NODENAME"] = "n09";
  CHECK(hosts() == "n08 here n10 big");
  CHECK(steps() == "41/n08 41/n09 41/n10 41/big");
  CHECK(steps({"-H", "n09"}) == "-");
  CHECK(hosts({"-H", "n09"}) == "here");
  CHECK(steps({"-H", "localhost,big"}) == "41/n09 41/big");
  CHECK(steps({"--rsh", "ssh {host}"}) == "- - - -");

  // The shell of salloc is no part of the job, even on one of its nodes.
  env.erase("SLURMD_NODENAME");
  env["SLURM_JOB_NODELIST"] = "head";
  CHECK(hosts() == "here");
  CHECK(steps() == "41/head");
}

TEST_CASE_FIXTURE(InSlurm, "SSH in place of srun escapes the job's grants of GPUs") {
  rc("[platoon]\nrsh = /usr/bin/ssh -p 22 {host}\n");
  hosts();
  CHECK(warned() == Has("n08 is not told which GPUs Slurm job 41 has"));
  hosts({"--cpu"});
  CHECK(warned() == "");
  hosts({"--rsh", "srun -w {host}"});
  CHECK(warned() == "");
}

TEST_CASE_FIXTURE(InSlurm, "only one task of an srun may take the allocation") {
  env["SLURM_PROCID"] = "1";
  CHECK(error() == Has("without srun"));
  CHECK(hosts({"-H", "big"}) == "big");
  CHECK(warned() == "");
  CHECK(warned_by({"-H", "big,n08"}) == Has("srun has started this launcher"));
}

TEST_CASE_FIXTURE(InSlurm, "a heterogeneous job gives the nodes of all its components") {
  env.insert({{"SLURM_HET_SIZE", "2"},
              {"SLURM_JOB_ID_HET_GROUP_0", "41"},
              {"SLURM_JOB_NODELIST_HET_GROUP_0", "a"},
              {"SLURM_JOB_ID_HET_GROUP_1", "42"},
              {"SLURM_JOB_NODELIST_HET_GROUP_1", "r[1-2]n1"}});
  CHECK(steps() == "41/a 42/r1n1 42/r2n1");
  env["SLURM_JOB_NODELIST_HET_GROUP_1"] = "a";
  CHECK(error() == Has("'a' is in the job twice"));
}

TEST_CASE_FIXTURE(Launch, "PBS's node file") {
  write("nodes", "head.other.test\r\nn1.other.test\r\nn1.other.test\r\n");
  env["PBS_NODEFILE"] = folder + "/nodes";
  CHECK(hosts() == "here");
  env["PBS_JOBID"] = "7.server";
  CHECK(hosts() == "here n1.other.test");
  CHECK(hosts({"--cpu"}) == "here=cpu0 n1.other.test=cpu0,cpu1");
  CHECK(hosts({"-H", "n1", "-n", "4"}) == "n1.other.test:4");
  CHECK(warned() == "");

  env["CUDA_VISIBLE_DEVICES"] = "1";
  hosts();
  CHECK(warned() == Has("n1.other.test is not told which GPUs PBS job 7.server has"));
  hosts({"--free"});
  CHECK(warned() == "");

  env["PBS_NODEFILE"] = folder + "/elsewhere";
  CHECK(error() == Has("PBS_NODEFILE"));
  CHECK(error({"-H", "localhost"}) == Has("unset PBS_JOBID"));
}

TEST_CASE_FIXTURE(Launch, "LSF's list") {
  env["LSB_JOBID"] = "7";
  env["LSB_MCPU_HOSTS"] = "head 1 10.0.0.1 1 10.0.0.2 1 head 1 ";
  CHECK(hosts() == "here 10.0.0.1 10.0.0.2");
  CHECK(hosts({"--cpu", "-H", "head,10.0.0.2"}) == "here=cpu0,cpu1 10.0.0.2=cpu0");
  CHECK(error({"-H", "10.0.0.3"}) == Has("is not a host of LSF job 7"));
  for (const char* bad : {"a 1 b", "a b", "a 0", "-a 1", "a 1000 a 1000"}) {
    env["LSB_MCPU_HOSTS"] = bad;
    CHECK(error() == Has("LSB_MCPU_HOSTS"));
  }
}

TEST_CASE_FIXTURE(InSlurm, "a mask is the user's unless Slurm has set it") {
  env["CUDA_VISIBLE_DEVICES"] = "1";
  CHECK(warned_by({}) == Has("applies to no host"));
  env.insert({{"SLURMD_NODENAME", "n08"}, {"SLURM_GPUS_ON_NODE", "1"}});
  CHECK(warned_by({}) == "");
  env["SLURM_GPUS_ON_NODE"] = "4";
  CHECK(warned_by({}) == Has("applies to no host"));
  CHECK(warned_by({"-H", "n08"}) == "");
}

TEST_CASE_FIXTURE(Launch, "LSF's launch node") {
  env.insert({{"LSB_JOBID", "7"}, {"LSB_MCPU_HOSTS", "launch 1 a 42 b 42"}});
  CHECK(warned_by({}) == Has("add --exclude launch"));
  CHECK(warned_by({"--exclude", "launch"}) == "");
  CHECK(warned_by({"-H", "launch,a,b"}) == "");
  env["CSM_ALLOCATION_ID"] = "3";
  CHECK(hosts() == "a b");
  CHECK(warned() == "");
  CHECK(hosts({"-H", "launch"}) == "launch");
  env.erase("CSM_ALLOCATION_ID");
  for (const char* ordinary : {"a 1", "a 1 b 1", "a 1 b 2", "a 8 b 1", "a 1 b 8 c 1"}) {
    env["LSB_MCPU_HOSTS"] = ordinary;
    CHECK(warned_by({}) == "");
  }
}

TEST_CASE_FIXTURE(Launch, "the other schedulers' lists of hosts") {
  write("slots", "head\na\na\n");
  write("pe", "head.lab.test 1 all.q@head UNDEFINED\na 1 all.q@a <NULL>\na 1 gpu.q@a 0,0:0,1\n");
  for (const Environment& job :
       std::vector<Environment>{{{"OAR_NODEFILE", "slots"}},
                                {{"COBALT_NODEFILE", "slots"}},
                                {{"PE_HOSTFILE", "pe"}},
                                {{"LSB_JOBID", "7"}, {"LSB_HOSTS", "head a a"}},
                                {{"LSB_JOBID", "7"}, {"LSB_DJOB_HOSTFILE", "slots"}}}) {
    env = job;
    CHECK(hosts() == "here a");
    CHECK(hosts({"--cpu"}) == "here=cpu0 a=cpu0,cpu1");
    CHECK(error({"-H", "b"}) == Has("to leave the allocation"));
  }
  env = {{"MPI_HOST", "j-worker-0.j,j-worker-1.j"}};
  CHECK(hosts() == "here");
  env["VC_WORKER_NUM"] = "2";
  CHECK(hosts() == "j-worker-0.j j-worker-1.j");
  CHECK(plan().hosts[0].is_pod);
  CHECK(warned() == "");
}

TEST_CASE_FIXTURE(Launch, "MPI's default hostfile binds only in a pod") {
  write("hostfile", "head.job slots=2\njob-node-0-0.job slots=2\n");
  env["OMPI_MCA_orte_default_hostfile"] = "hostfile";
  CHECK(hosts() == "here");
  rc("[platoon]\nhosts = a\n");
  CHECK(hosts() == "a");

  env["KUBERNETES_SERVICE_HOST"] = "10.96.0.1";
  CHECK(hosts() == "here:2 job-node-0-0.job:2");
  CHECK(plan().hosts[1].is_pod);
  CHECK(hosts({"-H", "job-node-0-0:cuda[0-2]"}) == "job-node-0-0.job=cuda0,cuda1,cuda2");

  rc("");
  write("hostfile", "# as Open MPI installs it\n");
  CHECK(hosts() == "here");
}

TEST_CASE_FIXTURE(Launch, "an MPIJob's hostfile, for each mpiImplementation") {
  env["K_MPI_JOB_ROLE"] = "launcher";
  for (const auto& [name, count] : {std::pair("OMPI_MCA_orte_default_hostfile", " slots=2"),
                                    {"I_MPI_HYDRA_HOST_FILE", ":2"},
                                    {"HYDRA_HOST_FILE", ":2"}}) {
    write("hostfile", std::string("head.j.ml.svc") + count + "\nj-worker-0.j.ml.svc" + count);
    env[name] = folder + "/hostfile";
    CHECK(hosts() == "here:2 j-worker-0.j.ml.svc:2");
    CHECK(plan().hosts[1].is_pod);
    CHECK(hosts({"-H", "j-worker-0", "--rsh", "kubectl exec -i {host} --"}) == "j-worker-0:2");
    env.erase(name);
  }

  write("hostfile", "j-worker-0.j-worker\n");
  env.insert({{"I_MPI_HYDRA_HOST_FILE", folder + "/hostfile"}, {"I_MPI_PERHOST", "3"}});
  CHECK(hosts() == "j-worker-0.j-worker:3");
  env["K_MPI_JOB_ROLE"] = "worker";
  CHECK(hosts() == "here");
}

}  // namespace
}  // namespace platoon::config
