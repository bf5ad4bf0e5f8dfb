// A sweep's values and runs, and which of --gpus and its rivals chooses the devices.

#include "config/limits.hpp"
#include "unit/config/launch.hpp"

namespace platoon::config {
namespace {

struct SweepLaunch : Launch {
  SweepLaunch() { verb = Verb::sweep; }

  // Such as "1|x 2|y": the values of each run. Or else the message of the refusal.
  doctest::String runs(Strings arguments, const std::string& uses) {
    arguments.insert(arguments.end(), {"--", "prog", uses});
    Strings all;
    try {
      const Sweep sweep = invocation(arguments).sweep;
      for (const Sweep::Run& run : sweep.runs) all.push_back(join(run.values, "|"));
    } catch (const Error& refusal) {
      return refusal.what();
    }
    return join(all, " ").c_str();
  }

  doctest::String each(const std::string& values) { return runs({"--each=a=" + values}, "{a}"); }

  doctest::String table(const std::string& text, const std::string& uses = "{a}{b}") {
    write("t.csv", text);
    return runs({"--table=t.csv"}, uses);
  }
};

TEST_CASE_FIXTURE(SweepLaunch, "a table is read as spreadsheets save it") {
  for (const char* text : {
           "a,b\r\n1,x\r\n2,y",                          // Google Sheets
           "\uFEFFa,b\r\n1,x\r\n2,y\r\n",                // Excel's "CSV UTF-8"
           "\xEF\xBB\xBF\"a\";\"b\"\r\n1;x\r\n2;y\r\n",  // the same where commas are decimal
           "sep=;\r\na;b\r\n1;x\r\n2;y\r\n",             //
           "a,b\r1,x\r2,y\r",                            // Excel's "Macintosh"
           "a\tb\r\n1\tx\r\n2\ty\r\n",                   // Excel's "Tab delimited"
           "\"a\",\"b\"\n1,\"x\"\n2,\"y\"\n",            // LibreOffice, with text in quotes
           ",,\na,b,\n1,x,\n,,\n2,y,\n,,\n",             // cells that were emptied
           "a, b\n\n 1 , x\n2, \"y\" \n",                // typed by hand
       }) {
    CAPTURE(std::string(text));
    CHECK(table(text) == "1|x 2|y");
  }
}

TEST_CASE_FIXTURE(SweepLaunch, "a table's values stay text") {
  CHECK(table("a,b\n007,1e-3\nNA,\n") == "007|1e-3 NA|");
  CHECK(warned() == Has("t.csv:3: 'b' is empty"));
  CHECK(table("a,b\r\n\"[1, 2]\",\" \"\"x\"\"\r\ny\"\r\n") == "[1, 2]| \"x\"\ny");
  CHECK(table("a,b\n1..3,5\" disk;é\n") == "1..3|5\" disk;é");
  CHECK(warned() == "");
  CHECK(table("a;b\n0,5;x\n") == "0,5|x");
  CHECK(warned() == Has("t.csv:2: '0,5' is passed on as it is"));
}

TEST_CASE_FIXTURE(SweepLaunch, "a table that cannot be read is refused, with its line") {
  CHECK(table({"\xFF\xFE"
               "a\0\t\0b\0\r\0\n\0",
               12}) == Has("UTF-16 or binary; save it as UTF-8"));
  CHECK(table("a,b\n1,caf\xE9\n") == Has("save it as \"CSV UTF-8\""));
  CHECK(table("") == Has("has no run"));
  CHECK(table("a,b\n,\n") == Has("has no run"));
  CHECK(table("a,b\n\"1\n\",x\n0,5,y\n") == Has("t.csv:4: the row has 3 values"));
  CHECK(table("a,b\n1\n") == Has("t.csv:2: the row has 1 value"));
  CHECK(table("a,b\n1,\"x\n2,y\n") == Has("t.csv:2: a quote is never closed"));
  CHECK(table("a,b\n1,\"x\"y\n") == Has("t.csv:2: text follows a closing quote"));
  CHECK(table("My runs,\n,\na,b\n1,x\n") == Has("remove any title above the row of names"));
  CHECK(table("A,b\n1,x\n") == Has("with the same capitals"));
  CHECK(table("a,a\n1,2\n") == Has("given twice"));
  CHECK(table("a,b,c\n1,2,3\n") == Has("t.csv:1: 'c' is never used"));
}

TEST_CASE_FIXTURE(SweepLaunch, "ranges of whole numbers are expanded") {
  CHECK(each("1..3,7, x") == "1 2 3 7 x");
  CHECK(each("08..10") == "08 09 10");
  CHECK(each("-1..1") == "-1 0 1");
  CHECK(each("0..0") == "0");
  CHECK(each("../data,a..b,v1..2") == "../data a..b v1..2");
  for (const char* range : {"3..1", "0.1..0.5", "1..10..2", "1..99999999999"})
    CHECK(each(range) == Has("is not a range"));
  CHECK(each("1,,2") == Has("empty value"));
  CHECK(each("[1,2]") == Has("--table"));
  CHECK(runs({"--each=a"}, "{a}") == Has("lacks its values"));
  CHECK(runs({"--each==1"}, "{}") == Has("is not a name"));
}

TEST_CASE_FIXTURE(SweepLaunch, "every combination is a run, and the last list changes fastest") {
  write("t.csv", "a,b\n1,x\n2,y\n");
  CHECK(runs({"--each=c=p,q", "--table=t.csv"}, "{a}{b}{c}") == "1|x|p 1|x|q 2|y|p 2|y|q");
  CHECK(runs({"--each=a=3", "--table=t.csv"}, "{a}{b}") == Has("given twice"));
}

TEST_CASE_FIXTURE(SweepLaunch, "a sweep past its limits is refused before it is expanded") {
  const std::string most = std::to_string(kMaxRuns);
  CHECK(invocation({"--each=a=1.." + most, "--", "prog", "{a}"}).sweep.runs.size() == kMaxRuns);
  CHECK(each("0.." + most) == Has("past the limit"));
  CHECK(each("-2147483648..2147483647") == Has("past the limit"));
  CHECK(runs({"--each=a=1..400", "--each=b=1..400"}, "{a}{b}") == Has("past the limit"));
  CHECK(runs({"--each=a=1..100", "--each=b=" + std::string(100000, 'x')}, "{a}{b}") ==
        Has("past the limit"));
}

TEST_CASE_FIXTURE(SweepLaunch, "names are replaced once, in the command, in -e and in --name") {
  rc("[env]\nFROM_RC = {a}\n");
  const Invocation given = invocation({"--each=a={b}", "--each=b=x/y", "-e", "V={b}", "--name=r{b}",
                                       "--", "./{b}", "{a}{a}", "{\"k\": {b}}", "{c} {} }{"});
  const Plan run = plan_of_run(given.plan, given.sweep, given.sweep.runs.at(0));
  CHECK(run.command.program == "./x/y");
  CHECK(run.command.arguments == Strings{"{b}{b}", "{\"k\": x/y}", "{c} {} }{"});
  CHECK(run.hosts.at(0).env.at("V").value == "x/y");
  CHECK(run.hosts.at(0).env.at("FROM_RC").value == "{a}");
  CHECK(run.name.value == "rx_y");
  CHECK(name_of_sweep(given.plan, given.sweep) == "sweep");
}

TEST_CASE_FIXTURE(Launch, "against -n, -D or --cpu, --gpus wins from a higher layer only") {
  struct Rival {
    std::string flag, key, hosts;
  };
  for (const Rival& rival : {Rival{"-n2", "per-host = 2", "here:2"},
                             {"-Dcuda1", "", "here=cuda1"},
                             {"--cpu", "cpu = yes", "here=cpu0"}}) {
    CAPTURE(rival.flag);
    rc("[platoon]\ngpus = 4\n");
    CHECK(plan().gpus.value == 4);
    CHECK(plan({rival.flag}).gpus.value == 0);
    CHECK(hosts({rival.flag}) == rival.hosts);
    CHECK(error({"--gpus=4", rival.flag}) == Has("both choose the devices"));
    if (rival.key.empty()) continue;
    rc("[platoon]\n" + rival.key);
    CHECK(plan({"--gpus=4"}).gpus.value == 4);
    CHECK(hosts({"--gpus=4"}) == "here");
    env["PLATOON_GPUS"] = "3";
    CHECK(plan().gpus.value == 3);
    env.erase("PLATOON_GPUS");
    rc("[platoon]\ngpus = 4\n" + rival.key);
    CHECK(error() == Has("both choose the devices"));
    CHECK(plan({"--gpus=2"}).gpus.value == 2);
  }
}

TEST_CASE_FIXTURE(Launch, "submit asks for one GPU, unless the options choose devices") {
  CHECK(plan().gpus.value == 0);
  verb = Verb::submit;
  CHECK(plan().gpus.value == 1);
  CHECK(plan({"--gpus=3"}).gpus.value == 3);
  for (const char* flag : {"-n2", "-Dcuda1", "--cpu", "-Ha:2"}) CHECK(plan({flag}).gpus.value == 0);
}

}  // namespace
}  // namespace platoon::config
