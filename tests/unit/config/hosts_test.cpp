#include "config/limits.hpp"
#include "unit/config/launch.hpp"

namespace platoon::config {

TEST_CASE_FIXTURE(Launch, "the parts of a host") {
  const std::vector<Host> all =
      plan({"-H", "ada@lab.test@Node1:4", "ssh://bob@[2001:db8::1]:2222", "[fe80::1%eth0]:2"})
          .hosts;
  REQUIRE(all.size() == 3);
  CHECK(summary(all[0]) == "Node1:4");
  CHECK(all[0].user == "ada@lab.test");
  CHECK(summary(all[1]) == "2001:db8::1");
  CHECK(all[1].user == "bob");
  CHECK(all[1].port == 2222);
  CHECK(summary(all[2]) == "fe80::1%eth0:2");
}

TEST_CASE_FIXTURE(Launch, "ranges") {
  CHECK(hosts({"-H", "n[08-10, 7],m"}) == "n08 n09 n10 n7 m");
  CHECK(hosts({"-H", "r[1-2]n[9-10].x:2"}) == "r1n9.x:2 r1n10.x:2 r2n9.x:2 r2n10.x:2");
  CHECK(error({"-H", "n[3-1]"}) == Has("backwards"));
  CHECK(error({"-H", "n[1-3"}) == Has("never closed"));
  for (const char* range : {"n[]", "n[a-c]", "n[1-]", "n[1,,2]", "n[[1]]", "n[0-99999999999]"}) {
    CHECK(error({"-H", range}) == Has("malformed range"));
  }
}

TEST_CASE_FIXTURE(Launch, "no name reads as an option, a path or shell code") {
  for (const char* host :
       {"-oX=1", "ada@-a", "-l@a", "ssh://-a",      "a;b", "a$b", "a`b`", "'a b'",
        "a\x1b", "a/b",    "..",   "a|b@c",         "@a",  "a@",  "''",   "[::1%$x]",
        "::1",   "a:",     "a:0",  "ssh://a:65536", "4"}) {
    env["PLATOON_HOSTS"] = host;
    CAPTURE(env["PLATOON_HOSTS"]);
    CHECK(error() == Has("PLATOON_HOSTS: '"));
  }
  env.erase("PLATOON_HOSTS");
  CHECK(error({"-H", "a:2222"}) == Has("ssh://name:port"));
  CHECK(error({"-H", "gpu\u20131"}) == Has("outside ASCII"));
}

TEST_CASE_FIXTURE(Launch, "which names are this machine") {
  for (const char* name : {"localhost", "127.0.1.1", "[::1]", "HEAD", "head.lab.test"}) {
    CHECK(hosts({"-H", name}) == "here");
    CHECK(plan({"-H", name}).hosts[0].name == "head.lab.test");
  }
  CHECK(hosts({"-H", "head.other.test", "ada@head", "ssh://localhost:22", "127.a.test"}) ==
        "head.other.test head localhost 127.a.test");
}

TEST_CASE_FIXTURE(Launch, "this machine's other names count wherever a host is named") {
  own_names = {"10.0.0.1", "fd00::1", "head-ib"};
  CHECK(hosts({"-H", "10.0.0.1:2,10.0.0.2"}) == "here:2 10.0.0.2");
  CHECK(hosts({"-H", "[FD00::1]"}) == "here");
  CHECK(hosts({"-H", "head,a", "--exclude", "Head-IB"}) == "a");
  CHECK(error({"-H", "head,head-ib"}) == Has("a second time"));
  CHECK(hosts({"-H", "ada@10.0.0.1", "ssh://head-ib:2222"}) == "10.0.0.1 head-ib");
  CHECK(hosts({"-H", "head-ib", "--rsh", "docker exec -i {host}"}) == "head-ib");
  rc("[devices]\n10.0.0.1 = cuda1\n");
  CHECK(hosts({"-H", "10.0.0.1"}) == "here=cuda1");

  env.insert({{"LSB_JOBID", "7"}, {"LSB_MCPU_HOSTS", "a 1 head-ib 1"}});
  CHECK(hosts() == "a here=cuda1");
  CHECK(hosts({"-H", "head-ib"}) == "here=cuda1");
}

TEST_CASE_FIXTURE(Launch, "a host's entry gives it devices") {
  CHECK(hosts({"-H", "n1:cuda[0,1],n2:cuda3,n3:2,n4"}) == "n1=cuda0,cuda1 n2=cuda3 n3:2 n4");
  CHECK(hosts({"-H", "ada@n[1-2]:cuda:1", "[fd00::2]:opencl0:1", "localhost:cpu[0-1]"}) ==
        "n1=cuda:1 n2=cuda:1 fd00::2=opencl0:1 here=cpu0,cpu1");
  CHECK(hosts({"-H", "a:GPU-8932f937,b,a:GPU-aaaa"}) == "a=GPU-8932f937,GPU-aaaa b");
  CHECK(hosts({"-H", "gpu1:cuda0,gpu2"}) == "gpu1=cuda0 gpu2");
  CHECK(error({"-H", "a:cuda0,cuda1"}) == Has("'cuda1' reads as a host"));
  CHECK(error({"-H", "a:cdua0"}) == Has("in 'a:cdua0': 'cdua0' is not a device"));
  CHECK(error({"-H", "a:cuda0,a"}) == Has("a second time"));
  CHECK(error({"-H", "a", "--exclude", "a:cuda0"}) == Has("only whole hosts"));
  CHECK(error({"-H", "fd00::2"}) == Has("IPv6 address in brackets"));
  CHECK(error({"-H", "n[1-4096]:cuda[0-1023]"}) == Has("65536 workers"));

  write("hf", "a:cuda1\nb\nb\na:cuda3\nc:cuda[0-3] slots=2\n");
  CHECK(hosts({"--hostfile", "hf"}) == "a=cuda1,cuda3 b:2 c=cuda0,cuda1");
  write("hf", "a:cuda1\na slots=2\n");
  CHECK(error({"--hostfile", "hf"}) == Has("hf:2: "));
}

TEST_CASE_FIXTURE(Launch, "the devices of a host's entry have the precedence of the hosts") {
  home_rc("[platoon]\nper-host = 1\n[devices]\na = cuda7\n");
  CHECK(hosts({"-H", "a:cuda[0-2],b"}) == "a=cuda0,cuda1,cuda2 b:1");
  CHECK(!plan({"-H", "a:cuda0"}).hosts[0].takes_login_devices);
  CHECK(hosts({"-H", "a:cuda[0-2]", "-n2"}) == "a=cuda0,cuda1");
  CHECK(hosts({"-H", "a:cuda0,b", "-D", "cuda5"}) == "a=cuda0 b=cuda5");
  CHECK(error({"-H", "a:cuda0", "--cpu"}) == Has("--cpu and a:cuda0 contradict"));

  rc("[platoon]\nhosts = a:cuda[0,1], head:cuda2\n");
  CHECK(hosts() == "a=cuda0,cuda1 here=cuda2");
  CHECK(hosts({"--cpu"}) == "a=cpu0 here=cpu0");
  env["PLATOON_DEVICES"] = "cuda4";
  CHECK(hosts() == "a=cuda0,cuda1 here=cuda4");
}

TEST_CASE_FIXTURE(Launch, "a mask that applies to no host") {
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                           "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"}) {
    env[name] = "1";
    CHECK(warned_by({"-H", "a"}) == Has((std::string(name) + " applies to no host").c_str()));
    CHECK(warned_by({"-H", "a", "-e", std::string(name) + "=1"}) == "");
    CHECK(warned_by({"-H", "a", "--cpu"}) == "");
    CHECK(warned_by({"-H", "a,head"}) == "");
    for (const char* no_gpu : {"", "-1", "NoDevFiles", "level_zero:gpu"}) {
      env[name] = no_gpu;
      CHECK(warned_by({"-H", "a"}) == "");
    }
  }
}

TEST_CASE_FIXTURE(Launch, "a host named twice") {
  CHECK(error({"-H", "n[1-3]", "N2"}) == Has("a second time, after 'n[1-3]'"));
  CHECK(error({"-H", "localhost", "head"}) == Has("a second time"));
  CHECK(hosts({"-H", "ssh://a:1", "ssh://a:2"}) == "a a");
}

TEST_CASE_FIXTURE(Launch, "hosts and hostfile are one setting") {
  write("hf", "f\n");
  CHECK(error({"-H", "a", "--hostfile", "hf"}) == Has("both give the hosts"));
  home_rc("[platoon]\nhosts = a\n");
  rc("[platoon]\nhostfile = hf\n");
  CHECK(hosts() == "f");
  CHECK(hosts({"-H", "b"}) == "b");
  rc("[platoon]\nhostfile = hf\nhosts = b\n");
  CHECK(error() == Has(".platoonrc:3 and .platoonrc:2"));
  env["PLATOON_HOSTFILE"] = "hf";
  CHECK(hosts() == "f");
  CHECK(hosts({"-D", "cuda1"}) == "here=cuda1");
  CHECK(hosts({"-D", "cuda1", "--hostfile", "hf"}) == "f=cuda1");
}

TEST_CASE_FIXTURE(Launch, "exclude") {
  CHECK(hosts({"-H", "ada@n[1-4]:2", "head", "--exclude", "N[2-3]", "localhost"}) == "n1:2 n4:2");
  CHECK(warnings.empty());
  CHECK(plan({"-H", "ssh://a:1", "ssh://a:2", "--exclude", "ssh://a:1"}).hosts.at(0).port == 2);
  CHECK(hosts({"-H", "a", "--exclude", "b"}) == "a");
  CHECK(warned() == Has("'b' is not among"));
  env["PLATOON_EXCLUDE"] = "b";
  CHECK(hosts({"-H", "a"}) == "a");
  CHECK(warnings.empty());
  CHECK(error({"-H", "b"}) == Has("PLATOON_EXCLUDE: every host is excluded"));
}

TEST_CASE_FIXTURE(Launch, "hostfile dialects") {
  const auto read = [&](const std::string& text) {
    write("hf", text);
    return hosts({"--hostfile", "hf"});
  };
  CHECK(read("a\nb # it's new\n") == "a b");
  CHECK(read("a\nb\nA\n") == "a:2 b:1");
  CHECK(read("a slots = 2\nb max-slots=3\na\tSLOTS=1 max_slots=8\nc") == "a:3 b:3 c");
  CHECK(read("\xEF\xBB\xBFn[1-2]:4 ifhn=x\rm\xC2\xA0slots=1") == "n1:4 n2:4 m:1");
  CHECK(read("localhost user=ada port=2222") == "localhost");
  CHECK(plan({"--hostfile", "hf"}).hosts[0].user == "ada");
  CHECK(plan({"--hostfile", "hf"}).hosts[0].port == 2222);
}

TEST_CASE_FIXTURE(Launch, "a bad hostfile is refused with its cause") {
  const auto read = [&](const std::string& text) {
    write("hf", text);
    return error({"--hostfile", "hf"});
  };
  CHECK(read("") == Has("'hf' names no host"));
  CHECK(read("# a\n\n") == Has("'hf' names no host"));
  CHECK(read({"\xFF\xFEn\0\n\0", 6}) == Has("UTF-16 or binary"));
  CHECK(read("a\nb 4\n") == Has("hf:2: 'b 4' is not a host line"));
  CHECK(read("a slot=4") == Has("hf:1: 'slot=4'"));
  CHECK(read("a slots=0") == Has("hf:1: '0'"));
  CHECK(read("a:2 slots=4") == Has("two counts"));
  CHECK(read("a user=-x") == Has("user name"));
  CHECK(read("ada@a\nbob@a") == Has("another user"));
  CHECK(read("a:1024\na") == Has("hf:2: 'a' goes past"));
  CHECK(read("n[1-4096]\nm") == Has("hf:2: 'm' goes past"));
  CHECK(read(std::string(kMaxFileBytes + 1, '\n')) == Has("larger than 4 MiB"));
  CHECK(error({"--hostfile", "home"}) == Has("is a folder"));
  CHECK(error({"--hostfile", "nope"}) == Has("No such file"));
}

TEST_CASE_FIXTURE(Launch, "device names") {
  const auto device = [&](const char* name) {
    return plan({"-D", name}).hosts[0].devices.value->at(0);
  };
  CHECK(hosts({"-D", "CUDA", "cuda:[1-2]", "gpu3,gpu3"}) == "here=cuda,cuda:1,cuda:2,gpu3,gpu3");
  CHECK(device("gpu12").kind == Device::Kind::cuda);
  CHECK(device("gpu12").index == 12);
  CHECK(device("rocm1").kind == Device::Kind::rocm);
  CHECK(device("xpu1").kind == Device::Kind::xpu);
  CHECK(device("cpu").kind == Device::Kind::cpu);
  CHECK(device("opencl1:2").index == 2);
  CHECK(device("MIG-8932f937-D72c").name == "MIG-8932f937-D72c");
  CHECK(device("GPU-8932f937").is_uuid);
  for (const char* name :
       {"cuda:", "cuda-1", "cuda0-3", "gpu-1", "rocm", "opencl0", "GPU-wxyz", "cuda99999999999"}) {
    CHECK(error({"-D", name}) == Has("is not a device"));
  }
  CHECK(error({"-D", "0,1"}) == Has("write cuda0"));
}

TEST_CASE_FIXTURE(Launch, "counts cut device lists") {
  rc("[platoon]\nper-host = 2\n[devices]\nn[1-3] = cuda[0-2]\n");
  CHECK(hosts({"-H", "n1", "n2:1", "m"}) == "n1=cuda0,cuda1 n2=cuda0 m:2");
  CHECK(error({"-H", "n1:4"}) == Has("4 workers (command line) but has 3 devices (.platoonrc:4)"));
  CHECK(hosts({"-D", "cuda[0-2]"}) == "here=cuda0,cuda1,cuda2");
  CHECK(hosts({"-D", "cuda[0-2]", "-n1"}) == "here=cuda0");
}

TEST_CASE_FIXTURE(Launch, "cpu replaces the lists of its layer and below") {
  home_rc("[platoon]\ncpu = yes\n[devices]\na = cuda0\n");
  rc("[devices]\nb = cuda1\n");
  CHECK(hosts({"-H", "a:2,b"}) == "a=cpu0,cpu1 b=cuda1");
  CHECK(hosts({"-H", "a,b", "--cpu", "-n2"}) == "a=cpu0,cpu1 b=cpu0,cpu1");
  CHECK(hosts({"-H", "a,c", "--no-cpu"}) == "a=cuda0 c");
  CHECK(hosts({"-D", "cuda2"}) == "here=cuda2");
  env["PLATOON_DEVICES"] = "cuda3";
  CHECK(hosts() == "here=cuda3");
  CHECK(hosts({"--cpu"}) == "here=cpu0");
  CHECK(hosts({"--cpu", "-D", "cpu[2-3]"}) == "here=cpu2,cpu3");
  CHECK(error({"--cpu", "-D", "cuda0"}) == Has("contradict"));
  env["PLATOON_CPU"] = "maybe";
  CHECK(error() == Has("PLATOON_CPU: 'maybe'"));
}

TEST_CASE_FIXTURE(Launch, "PLATOON_DEVICES counts where it is set") {
  rc("[devices]\na = cuda0\nlocalhost = cuda0\n");
  env["PLATOON_DEVICES"] = "cuda5";
  CHECK(hosts({"-H", "a,head"}) == "a=cuda0 here=cuda5");
  CHECK(warnings.empty());

  const auto after_login = [&](const Strings& flags, const char* value) {
    return summary(with_login_devices(plan(flags).hosts[0], value));
  };
  CHECK(after_login({"-H", "a"}, "") == "a=cuda0");
  CHECK(warned() == Has("PLATOON_DEVICES is ignored"));
  CHECK(after_login({"-H", "a:1"}, "cuda2,cuda3") == "a=cuda2");
  CHECK(after_login({"-H", "a", "-D", "cuda1"}, "cuda2") == "a=cuda1");
  CHECK(after_login({"-H", "a", "--cpu"}, "cuda2") == "a=cpu0");
  CHECK_THROWS_WITH(after_login({"-H", "a"}, "cdua2"), Has("PLATOON_DEVICES on a: 'cdua2'"));
  CHECK_THROWS_WITH(after_login({"-H", "b:2"}, "cuda2"), Has("has 1 device"));
}

TEST_CASE_FIXTURE(Launch, "limits on hosts and workers") {
  CHECK(plan({"-H", "n[1-4096]:16", "--cpu"}).hosts.size() == kMaxHosts);
  CHECK(error({"-H", "n[1-4096]", "m"}) == Has("4096 hosts"));
  CHECK(error({"-H", "n[1-4000]x[1-4000]y[1-4000]"}) == Has("4096 hosts"));
  CHECK(error({"-H", "n[1-4096]:17"}) == Has("65536 workers"));
  CHECK(error({"-D", "cuda[0-1024]"}) == Has("1024 workers"));
  CHECK(error({"-H", std::string(256, 'n')}) == Has("255 bytes"));
  CHECK(error({"--exclude", "n[0-999999999]"}) == Has("65536 hosts"));
}

}  // namespace platoon::config
