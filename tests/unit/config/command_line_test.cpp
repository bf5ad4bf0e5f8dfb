#include "config/planning/describe.hpp"
#include "unit/config/launch.hpp"

namespace platoon::config {

TEST_CASE_FIXTURE(Launch, "all after -- reaches the program untouched") {
  const Command command =
      plan({"-w", "last", "--", "prog", "", "--help", "--", "a b", "\xff"}).command;
  CHECK(command.program == "prog");
  CHECK(command.experiment.empty());
  CHECK(command.arguments == Strings{"", "--help", "--", "a b", "\xff", "last"});
}

TEST_CASE_FIXTURE(Launch, "actions") {
  CHECK(invocation({"lstm"}).action == Invocation::Action::run);
  CHECK(invocation({"--dry-run"}).action == Invocation::Action::dry_run);
  CHECK(invocation({"--json", "--dry-run"}).action == Invocation::Action::dry_run_json);
  CHECK_THROWS_WITH(invocation({}), Has("nothing to run"));
  CHECK_THROWS_WITH(invocation({"lstm", "--json"}), Has("--dry-run"));
  rc("broken");
  CHECK(invocation({"-h"}).action == Invocation::Action::help);
  CHECK(invocation({"--version"}).action == Invocation::Action::version);
}

TEST_CASE_FIXTURE(Launch, "the ways to attach a value") {
  for (const Strings& count :
       std::vector<Strings>{{"-n4"}, {"-n=4"}, {"-n", "4"}, {"--per-host=4"}, {"-n1", "-n4"}}) {
    CHECK(hosts(count) == "here:4");
  }
  for (const Strings& flags : std::vector<Strings>{{"-w=--lr 0.1"},
                                                   {"-w", "--lr 0.1"},
                                                   {"-w--lr 0.1"},
                                                   {"--worker-args", "--lr 0.1"},
                                                   {"-w", "--lr", "-w=", "-w", "0.1"}}) {
    CHECK(plan(flags).command.arguments == Strings{"--lr", "0.1"});
  }
  CHECK(plan({"-w", "-h"}).command.arguments == Strings{"-h"});
  CHECK(plan({"--hosts=a,b", "lstm"}).command.experiment == "lstm");
  CHECK(hosts({"-H", "a,", "b", ",", "c", "-H", "d"}) == "a b c d");
}

TEST_CASE_FIXTURE(Launch, "a missing value never takes the next option") {
  CHECK_THROWS_WITH(invocation({"lstm", "--name", "--dry-run"}), Has("--name needs NAME"));
  CHECK(error({"-n"}) == Has("--per-host"));
  CHECK(error({"-H", ""}) == Has("--hosts needs"));
  CHECK(error({"--hostfile="}) == Has("--hostfile needs"));
}

TEST_CASE_FIXTURE(Launch, "a mistyped option gets the nearest one") {
  CHECK(error({"--host", "a"}) == Has("did you mean --hosts?"));
  CHECK(error({"-host", "a"}) == Has("did you mean --hosts?"));
  CHECK(error({"--per_host=2"}) == Has("did you mean --per-host?"));
  CHECK(error({"--evn", "A=1"}) == Has("did you mean --env?"));
  CHECK(error({"--dev", "cuda0"}) == Has("did you mean --devices?"));
  CHECK(error({"-name", "x"}) == Has("did you mean --name?"));
  CHECK(error({"-np", "4"}) == Has("did you mean -n?"));
  CHECK(error({"-d", "cuda0"}) == Has("or -D for devices?"));
  CHECK(error({"lstm", "--lr", "0.1"}) == Has("with -w"));
}

TEST_CASE_FIXTURE(Launch, "a misplaced command gets its fix") {
  CHECK_THROWS_WITH(invocation({"-D", "cuda0", "cuda1", "lstm"}),
                    Has("'lstm' was read as part of"));
  CHECK_THROWS_WITH(invocation({"-H", "a", "lstm"}), Has("'lstm' was read as part of --hosts"));
  CHECK(error({"-D", "cuda0", "lstm"}) == Has("an experiment goes before the options"));
  CHECK(error({"python3", "-u", "train.py", "--lr", "1"}) == Has("-- python3 ..."));
  CHECK(error({"train.py"}) == Has("-- python3 train.py"));
  CHECK(error({"./train"}) == Has("-- ./train"));
  CHECK(error({"lstm_worker.py"}) == Has("name it as 'lstm'"));
  CHECK(error({"lstm", "gpu0", "gpu1"}) == Has("lstm -D gpu0 gpu1"));
  CHECK(error({"lstm", "--", "x"}) == Has("'lstm' stands before --"));
  CHECK(error({"--"}) == Has("needs a program"));
}

TEST_CASE_FIXTURE(Launch, "the job's name") {
  CHECK(plan({"lstm"}).name.value == "lstm");
  CHECK(plan({"--", "build/train", "x.py"}).name.value == "train");
  CHECK(plan({"--", "/bin/python3.11", "-u", "-W", "ignore", "a/fit.py"}).name.value == "fit");
  CHECK(plan({"--", "python", "-m", "lab.fit"}).name.value == "lab.fit");
  CHECK(plan({"--", "bash", "-ec", "echo a/b"}).name.value == "bash");
  CHECK(plan({"--", ".."}).name.value == "job");
  CHECK(plan({"lstm", "--name", "run 2"}).name.value == "run 2");
  for (const char* name : {"..", "a/b", "a\nb"}) CHECK(error({"--name", name}) == Has("folder"));
}

TEST_CASE_FIXTURE(Launch, "paths") {
  CHECK(plan().workdir.value == folder);
  CHECK(plan().log_dir.value == folder + "/PLATOON_LOGS");
  CHECK(plan({"--workdir", "./run"}).workdir.value == folder + "/run");
  CHECK(plan({"--workdir", "~/run"}).workdir.value == "~/run");
  CHECK(plan({"--log-dir", "~/logs"}).log_dir.value == folder + "/home/logs");
  CHECK(error({"--workdir", "~ada/run"}) == Has("another user's"));
  env.erase("HOME");
  CHECK(error({"--log-dir", "~/logs"}) == Has("HOME is not set"));
}

TEST_CASE_FIXTURE(Launch, "numbers") {
  CHECK(plan({"--grace", "0"}).grace.value == Seconds(0));
  CHECK(plan({"--host-timeout", "0.5"}).host_timeout.value == Seconds(0.5));
  for (const auto& [time, seconds] : {std::pair("10s", 10),
                                      {"1e2", 100},
                                      {"10m", 600},
                                      {"1h30m", 5400},
                                      {"1.5H", 5400},
                                      {"1d 2h 3m 4s", 93784},
                                      {"365d", 31536000},
                                      {"31536000", 31536000}}) {
    CHECK(plan({"--stall-timeout", time}).stall_timeout.value == Seconds(seconds));
  }
  CHECK(error({"--host-timeout", "0m"}) == Has("more than 0"));
  for (const char* time : {"-1", "nan", "inf", "1e9", "366d", "m", "1h30", "30m1h", "1h1h", "1h-5m",
                           "5ms", "1w", "1:30", "nans"}) {
    CHECK(error({"--grace", time}) == Has("is not a time"));
  }
  CHECK(error({"--host-timeout", "0"}) == Has("more than 0"));
  CHECK(plan({"-H", "a,b", "--max-restarts", "2", "--spares", "1"}).spares.value == 1);
  CHECK(error({"--max-restarts=-1"}) == Has("not a count"));
  CHECK(error({"-H", "a,b", "--spares", "2"}) == Has("would leave none"));
  CHECK(error({"-H", "a,b", "--spares", "1", "--min-hosts", "2"}) == Has("runs on 1 host"));
  for (const char* count : {"0", "-1", "1.5", "1025", "99999999999"}) {
    CHECK(error({"-n", count}) == Has("from 1 to 1024"));
  }
}

TEST_CASE_FIXTURE(Launch, "a mistake around -e does not print the value") {
  for (const Strings& flags : std::vector<Strings>{{"-e", "hunter2"},
                                                   {"-e", "A B=hunter2"},
                                                   {"--evn=A=hunter2"},
                                                   {"-e", "A=1", "B=hunter2"},
                                                   {"lstm", "-e", "A=1", "B=hunter2"},
                                                   {"-e", "A=1", "B=hunter2", "--", "x"}}) {
    CHECK(error(flags) != "(accepted)");
    CHECK(error(flags) != Has("hunter2"));
  }
}

TEST_CASE_FIXTURE(Launch, "the table of a dry run") {
  rc("[platoon]\nhosts = a, ada@b:1\n  c, d\ngrace = 2.5\n[devices]\na = cuda[0-1]\n"
     "[env a]\nTOKEN = hunter2\n");
  CHECK(describe_as_table(plan({"--workdir=/w", "--log-dir=/l", "--", "fit", "it's", "\n"})) ==
        R"(Program: fit 'it'\''s' '\x0a'

HOST   FROM          RANKS  DEVICES      FROM
a      .platoonrc:2  0-1    cuda0 cuda1  .platoonrc:6
ada@b  .platoonrc:2  2      first 1 GPU  default; count: .platoonrc:2
c      .platoonrc:3  3-?    every GPU    default
d      .platoonrc:3  ?      every GPU    default
?: known at launch, once the hosts have listed their GPUs.
A remote host whose login sets PLATOON_DEVICES uses those devices instead.

SETTING          VALUE  FROM
gpus             0      default
accelerator      -      default
free             false  default
wait             false  default
after            -      default
slurm            none   default
isolate-devices  false  default
bind             auto   default
gpu-path         auto   default
python           -      default
framework        auto   default
workdir          /w     command line
sync             false  default
snapshot         false  default
ship-env         false  default
container        -      default
container-args   none   default
fetch            -      default
rsh              -      default
network          -      default
ports            -      default
grace            2.5    .platoonrc:4
host-timeout     20     default
stall-timeout    0      default
time-limit       0      default
max-restarts     0      default
spares           0      default
min-hosts        0      default
health-check     -      default
preload          -      default
linger           0      default
notify           -      default
name             fit    default
log-dir          /l     command line
show             all    default
quiet            false  default
timestamps       false  default
stdin            -      default
detach           false  default

VARIABLE  FROM          HOSTS
TOKEN     .platoonrc:8  a
)");
}

TEST_CASE_FIXTURE(Launch, "the way in, the network and its ports") {
  rc("[platoon]\nrsh = kubectl exec -i {host} --\nports = 5000 - 5010\n");
  CHECK(plan({}).rsh.value == "kubectl exec -i {host} --");
  CHECK(plan({}).ports.value.high == 5010);
  for (const char* command : {"ssh", "ssh -x", "{host}"}) {
    CHECK(error({"--rsh", command}) == Has("{host} where the host's name goes"));
  }
  for (const char* network : {"ib0", "eth0.100", "10.0.0.0/24", "fd00::/64"}) {
    CHECK(plan({"--network", network}).network.value == network);
  }
  for (const char* network : {"10.0.0.1", "fd00::", "10.0.0.0/33", "10.0/16", "eth0,eth1"}) {
    CHECK(error({"--network", network}) == Has("nor a subnet"));
  }
  for (const char* ports : {"5000", "0-9", "9-8", "1-65536", "1-2-3", "5000:5010"}) {
    CHECK(error({"--ports", ports}) == Has("is not a range of ports"));
  }
}

TEST_CASE_FIXTURE(Launch, "the options for GPUs") {
  rc("[platoon]\naccelerator = A100-80G\nfree = yes\nbind = None\n");
  env["PLATOON_ISOLATE_DEVICES"] = "on";
  const Plan lasting = plan({"-n", "2"});
  CHECK(lasting.accelerator.value == "A100-80G");
  CHECK(lasting.isolate_devices.value);
  CHECK(lasting.bind.value == "none");
  CHECK(doctest::String(describe_as_table(lasting).c_str()) == Has("first 2 free A100-80G GPUs"));
  const Plan undone = plan({"--accelerator", "any", "--no-free", "--no-isolate-devices"});
  CHECK(undone.accelerator.value.empty());
  CHECK(!undone.free.value);
  CHECK(!undone.isolate_devices.value);

  CHECK(error({"--bind", "core"}) == Has("'core' is not one of auto, none"));
  CHECK(error({"--accelerator", "A100,H100"}) == Has("is not a type of GPU"));
  CHECK(error({"--cpu", "--accelerator", "T4"}) == Has("contradict"));
  CHECK(hosts({"--cpu"}) == "here=cpu0");
  rc("[platoon]\ncpu = yes\n");
  CHECK(hosts({"--accelerator", "T4"}) == "here");
}

TEST_CASE_FIXTURE(Launch, "what only a shell would understand") {
  CHECK(error({"--", "TOKEN=secret", "python3"}) == Has("'TOKEN=...' is not a program"));
  CHECK(plan({"--", "runs/lr=1/train"}).command.program == "runs/lr=1/train");
  rc("[env]\nPATH = /opt/bin:${PATH}\nPRICE = $5\n");
  plan();
  CHECK(warnings ==
        ".platoonrc:2: ${PATH} in PATH is not expanded; write the value in full, or export it "
        "before the launch\n");
  rc("[platoon]\nhosts = a\n cpu = true\n");
  CHECK(error() == Has("an indented line goes on"));
}

TEST_CASE_FIXTURE(Launch, "the choice of ranks to show and to give input") {
  CHECK(plan().show.value.is_all());
  CHECK(plan({"--quiet"}).show.value.describe() == "none");
  rc("[platoon]\nshow = 0, 4-7\n");
  const RankSet some = plan().show.value;
  CHECK(some.describe() == "0,4-7");
  CHECK((some.contains(0) && some.contains(7) && !some.contains(3) && !some.contains(8)));
  for (const char* ranks : {"x", "3-1", "1-2-3", "0,-1", "1-"}) {
    CHECK(error({"--show", ranks}) == Has("is not a choice of ranks"));
  }
  CHECK(plan({"--stdin", "3"}).input_rank.value == 3);
  CHECK(error({"--stdin", "all"}) == Has("is not a rank"));
}

}  // namespace platoon::config
