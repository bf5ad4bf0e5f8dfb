#include "unit/config/launch.hpp"

namespace platoon::config {
namespace {

std::string repeat(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

std::string variables(const Host& host) {
  Strings pairs;
  for (const auto& [name, setting] : host.env) pairs.push_back(name + "=" + setting.value);
  return join(pairs, " ");
}

}  // namespace

TEST_CASE_FIXTURE(Launch, "each layer beats the one before, and is named as the source") {
  const auto grace = [&](const Strings& flags = {}) {
    const Setting<Seconds> setting = plan(flags).grace;
    return std::to_string(static_cast<int>(setting.value.count())) + " from " + setting.source;
  };
  CHECK(grace() == "10 from default");
  home_rc("[platoon]\ngrace = 1\n");
  CHECK(grace() == "1 from ~/.platoonrc:2");
  rc("[platoon]\ngrace =\n");
  CHECK(grace() == "10 from default");
  rc("[platoon]\ngrace = 2\n");
  CHECK(grace() == "2 from .platoonrc:2");
  write("x.conf", "\n[platoon]\ngrace = 3\n");
  env["PLATOONRC"] = ":x.conf:gone.conf";
  env["PLATOON_GRACE"] = "";
  CHECK(grace() == "3 from x.conf:3");
  CHECK(warnings == "PLATOONRC: 'gone.conf' does not exist, and is skipped\n");
  env["PLATOON_GRACE"] = "4";
  CHECK(grace() == "4 from PLATOON_GRACE");
  CHECK(grace({"--grace", "5"}) == "5 from command line");
}

TEST_CASE_FIXTURE(Launch, "a single value is whole, less its quotes and comment") {
  for (const char* value : {"/my run#1,2", "/my run#1,2  # big", "'/my run#1,2' # big",
                            "\"/my run#1,2\" ; big", "\n  /my run#1,2"}) {
    rc(std::string("[platoon]\nworkdir = ") + value);
    CHECK(plan().workdir.value == "/my run#1,2");
  }
  rc("[platoon]\nworkdir = /a\n  grace = 1\n");
  CHECK(error() == Has("runs over several lines"));
  rc("[platoon]\nworkdir = '/a' b\n");
  CHECK(error() == Has("after its closing quote"));
}

TEST_CASE_FIXTURE(Launch, "a long line keeps every byte, wherever it is cut") {
  for (int shift = 0; shift < 12; ++shift) {
    const std::string line = std::string(shift + 1, 'x') + repeat("a;|  #=[:\t]", 60);
    const std::string value = join({line, line}, "\n\n");
    rc(join({"[env]\nA = ", line, "\n\n  ", line, "\nB = 1"}, ""));
    CHECK(plan().hosts[0].env.at("A").value == value);
    CHECK(plan().hosts[0].env.at("B").source == ".platoonrc:5");
  }
}

TEST_CASE_FIXTURE(Launch, "an error names the file, the line and the text") {
  const auto read = [&](const std::string& text) {
    rc(text);
    return error();
  };
  CHECK(read("[platoon]\nhosts = a\n\n# c\n  b$\n") == Has(".platoonrc:5: 'b$'"));
  CHECK(read("[platoon]\nhosts = a\nb\n  c\n") == Has(".platoonrc:3: 'b' is not 'key = value'"));
  CHECK(read("[platoon]\n= a\n  b") == Has(".platoonrc:2: '= a'"));
  CHECK(read("[platoon\n") == Has(".platoonrc:1: '[platoon'"));
  CHECK(read("[platoon]\n[PLATOON]\n") == Has(".platoonrc:2: '[platoon]' already began on line 1"));
  CHECK(read("[platoon]\nhosts = \"a, b\"") == Has("because of its quotes"));
  CHECK(read("[platoon]\nhosts = [\"a\", \"b\"]") == Has("without brackets"));
  CHECK(read("[devices]\nhead = 'cuda0,cuda1'") == Has("because of its quotes"));
  CHECK(read("[devices]\n" + std::string(500, 'k') + " = 1") == Has("which is the limit"));
  CHECK(read("[platoon]\nhosts = " + repeat("a,", 70000)) == Has("more than 65536 entries"));
  CHECK(read({"[\0p\0", 4}) == Has("UTF-16 or binary"));
  env["PLATOONRC"] = "home";
  CHECK(read("") == Has("PLATOONRC: 'home' is a folder"));
}

TEST_CASE_FIXTURE(Launch, "what is ignored gets a warning") {
  const auto read = [&](const std::string& text) {
    rc(text);
    plan();
    return warned();
  };
  CHECK(read("[platoon]\nhost = a") ==
        Has(":2: unknown key 'host' is ignored; did you mean 'hosts'"));
  CHECK(read("[platoon]\nlog_dir = a") == Has("did you mean 'log-dir'"));
  CHECK(read("[platoon]\nzzz = a") == Has("the keys are hosts, "));
  CHECK(read("[platoon]\nname = a") == Has("give --name on the command line"));
  CHECK(read("[platoon]\ndevices = cuda0") == Has("[devices]"));
  CHECK(read("[device]") == Has("did you mean [devices]"));
  CHECK(read("[platoon] hosts = a") == Has("the text after '[platoon]' is ignored"));
  CHECK(read("[DEFAULT]\nhosts = a") == Has("no [platoon] section"));
  CHECK(read("[ platoon ] # ours\nrack = r7\nhosts = %(Rack)s-a") == "");
}

TEST_CASE_FIXTURE(Launch, "interpolation") {
  const auto python = [&](const std::string& lines) {
    rc("[platoon]\npython = " + lines);
    return plan().python.value;
  };
  CHECK(python("%(user)s/%(PID)s/%(TMP)s/100%%") == "home/4242//100%");
  CHECK(python("%(user)s/%h") == "%(user)s/%h");
  CHECK(warnings.empty());
  CHECK(python("%(nope)s") == "%(nope)s");
  CHECK(warned() == Has("refers to 'nope'"));
  CHECK(python("%(a)s\na = %(python)s") == "%(a)s");
  CHECK(warned() == Has("references loop"));
}

TEST_CASE_FIXTURE(Launch, "comments are no part of what is interpolated") {
  for (const char* rack :
       {"r7  # second floor", "r7#it's 100% ours", "'r7' # x", "%(other)s\t# x\nother = r7 # y"}) {
    rc(std::string("[platoon]\nhosts = %(rack)s-n[01-02], m\nrack = ") + rack);
    CHECK(hosts() == "r7-n01 r7-n02 m");
    CHECK(warned() == "");
  }
  rc("[DEFAULT]\nroot = /it's#1 # big\nodd = '/a # b'\n"
     "[platoon]\nlog-dir = %(root)s/logs # 90% full\nworkdir = %(odd)s/c\n"
     "[env]\nA = %(root)s/a\nB = '1' # 2\nC = %(B)s\n");
  CHECK(plan().log_dir.value == "/it's#1/logs");
  CHECK(plan().workdir.value == "/a # b/c");
  CHECK(variables(plan().hosts[0]) == "A=/it's#1/a B='1' # 2 C='1' # 2");
}

TEST_CASE_FIXTURE(Launch, "what would be misread is pointed out") {
  const auto read = [&](const std::string& text) {
    rc(text);
    const doctest::String result = error();  // gathers the warnings too
    return result + warned();
  };
  write(".platoonrc.txt", "[platoon]\n");
  CHECK(warned_by({}) == Has(".platoonrc.txt is not read"));
  CHECK(read("[env]\nNCCL_DEBUG = INFO  # verbose") == Has("are part of NCCL_DEBUG"));
  CHECK(read("[env]\nA = \"x y\"") == Has("the quotes are part of A"));
  CHECK(read("[env]\nnccl_debug = INFO") == Has("write nccl_debug in capitals"));
  CHECK(read("[platoon]\nlog-dir = caf\xe9") == Has("is not UTF-8"));
  CHECK(read("[platoon]\nlog-dir = caf\u00e9 # caf\xe9\n[env]\nno_proxy = 'a' 'b'") ==
        "(accepted)");
  CHECK(read("[env]\nA = 1\n  B = 2") == Has("the indented lines below A"));
  CHECK(read("[env]\nA = 1\nmax-restarts = 3") == Has("move it to [platoon]"));
  CHECK(read("[devices]\na = cuda0\nhosts = a") == Has(":3: 'hosts' sets no option in [devices]"));
  CHECK(read("[devices]\na\u200b = cuda0") == Has("outside ASCII"));
  CHECK(read("[platoon]\nexclude = a; b") == Has("'a;' is not a host"));
  CHECK(read("[platoon]\nexclude = a\n  cpu=yes") == Has("'cpu=yes' is not a host"));
  CHECK(read("[platoon]\nlog-dir = \u201c/my logs\u201d") == Has("curly quote"));
  CHECK(read("[devices]\nsync = cuda[0-1]\n[env]\nA = x#y\nKEY = abc\n  de==") == "(accepted)");
}

TEST_CASE_FIXTURE(Launch, "references nest ten deep, and may not multiply without bound") {
  const auto nest = [&](int depth, int width, const std::string& innermost) {
    std::string text = "[platoon]\npython = ";
    for (int i = 0; i < depth; ++i) {
      const std::string key = "k" + std::to_string(i);
      text.append(repeat("%(" + key + ")s", width)).append("\n" + key + " = ");
    }
    rc(text + innermost);
  };
  nest(10, 1, "x");
  CHECK(plan().python.value == "x");
  nest(11, 1, "x");
  CHECK(plan().python.value == "%(k0)s");
  nest(9, 30, "");
  CHECK(error() == Has(".platoonrc:2: 'python' goes past the limit"));
}

TEST_CASE_FIXTURE(Launch, "keys of [devices] that overlap") {
  home_rc("[devices]\nn4 = cuda4\nn5 = cuda5\nn6 = cuda6\n");
  rc("[devices]\nn2 = cuda2\nn[1-4] = %(all)s\nn3, HEAD = cuda3\nn6 =\nall = cuda0\nother = "
     "junk\n");
  CHECK(hosts({"-H", "ada@n[1-6]", "localhost"}) ==
        "n1=cuda0 n2=cuda2 n3=cuda3 n4=cuda0 n5=cuda5 n6 here=cuda3");
}

TEST_CASE_FIXTURE(Launch, "variables") {
  const std::string far = "ip-10-0-0-1.ap-southeast-2.compute.internal.example.net";
  home_rc("[env N1]\nA = one\n[env n[1-2]]\nA = range\nB = range\n[ENV " + far + "]\nC = far\n");
  rc("[DEFAULT]\nroot = /r\n[env]\nA = all\na = %(root)s/%(A)s\nC = 'x', y # z\n");
  const Plan result = plan({"-H", "n1,n2", far, "-e", "B=x=y", "-eD="});
  CHECK(variables(result.hosts[0]) == "A=one B=x=y C='x', y # z D= a=/r/all");
  CHECK(variables(result.hosts[1]) == "A=range B=x=y C='x', y # z D= a=/r/all");
  CHECK(variables(result.hosts[2]) == "A=all B=x=y C=far D= a=/r/all");
  CHECK(result.hosts[0].env.at("A").source == "~/.platoonrc:2");

  rc("[env]\nA = " + std::string(100000, 'x'));
  CHECK(error({"-H", "n[1-4096]"}) == Has("MiB of variables"));
}

TEST_CASE_FIXTURE(Launch, "an unset built-in name is empty, with a warning") {
  rc("[platoon]\nlog-dir = %(LSCRATCH)s/logs\n");
  CHECK(plan({}).log_dir.value == "/logs");
  CHECK(warnings.find("'LSCRATCH' is not set") != std::string::npos);
}

TEST_CASE_FIXTURE(Launch, "a lasting reserve does not stop a job on fewer hosts") {
  rc("[platoon]\nhosts = a, b, c\nspares = 1\nmin-hosts = 2\n");
  CHECK(plan({}).spares.value == 1);
  CHECK(plan({"-D", "cuda0"}).spares.value == 0);
  CHECK(plan({"-H", "a"}).min_hosts.value == 0);
  CHECK(error({"-H", "a", "--spares", "1"}) == Has("would leave none"));
}

TEST_CASE_FIXTURE(Launch, "a dry run warns of a program that was read as a host") {
  invocation({"--dry-run", "-H", "a", "python", "train.py"});
  CHECK(warnings.find("'train.py' was read as part of") != std::string::npos);
  invocation({"--dry-run", "-H", "a", "b"});
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(Launch, "a mistake in [env] does not print the value") {
  for (const char* text : {"[env]\nA hunter2", "[env]\nA hunter2==", "[env]\nexport A=hunter2",
                           "[env a]\nA = hunter2\nA = hunter2", "A = hunter2"}) {
    rc(text);
    CHECK(error() == Has(".platoonrc:"));
    CHECK(error() != Has("hunter2"));
  }
}

}  // namespace platoon::config
