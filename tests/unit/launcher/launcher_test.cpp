// Tests the splitting of output into lines, SSH settings, and a worker's environment and command.

#include <random>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/terminal/line_splitter.hpp"

namespace platoon::launcher {
namespace {

using Strings = std::vector<std::string>;

std::string lines_of(std::string_view bytes, std::size_t piece = std::string::npos) {
  LineSplitter splitter("> ");
  std::string lines;
  while (!bytes.empty()) {
    lines += splitter.feed(bytes.substr(0, piece));
    bytes.remove_prefix(std::min(piece, bytes.size()));
  }
  return lines + splitter.finish();
}

TEST_CASE("every line gets its prefix and its end") {
  CHECK(lines_of("").empty());
  CHECK(lines_of("a\n\nb") == "> a\n> \n> b\n");
  CHECK(lines_of("a\r\nb\r\n") == "> a\r\n> b\r\n");
  CHECK(lines_of("\r1%\r2%\r") == "> 1%\r> 2%\r\n");
  CHECK(lines_of("a\r\n\r\nb") == "> a\r\n> \n> b\n");
}

TEST_CASE("any cut of a stream gives the same lines") {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string bytes(random() % 30, '\0');
    for (char& byte : bytes) byte = "a\r\n\xc3\xa9"[random() % 6];
    for (std::size_t piece = 1; piece < 6; ++piece)
      CHECK(lines_of(bytes, piece) == lines_of(bytes));
  }
}

TEST_CASE("an overlong line is broken between characters, wherever it was cut") {
  const std::string most(LineSplitter::kMaxLineBytes - 1, 'x');
  for (const std::size_t piece : {std::size_t{65536}, std::size_t{100'001}, std::string::npos}) {
    CAPTURE(piece);
    CHECK((lines_of(most + "y\n", piece) == "> " + most + "y\n"));
    CHECK((lines_of(most + "é!\n", piece) == "> " + most + "\n> é!\n"));
  }
}

std::optional<PlainLogin> login_with(const std::string& more) {
  return plain_login("user ada\nhostname 10.0.0.2\nport 2222\n" + more, "/home/ada", {});
}

TEST_CASE("a plain login keeps the user's keys, files and algorithms in order") {
  const PlainLogin login =
      login_with(
          "checkhostip no\npubkeyauthentication true\nconnecttimeout 7\n"
          "identityfile ~/.ssh/z key\nidentityfile /keys/a\nkexalgorithms b,a\n"
          "userknownhostsfile ~/.ssh/known_hosts /known\n")
          .value_or(PlainLogin{});
  CHECK(join({login.user, login.host_name, login.port}, " ") == "ada 10.0.0.2 2222");
  CHECK(login.connect_timeout_s == 7);
  CHECK(login.identity_files == Strings{"/home/ada/.ssh/z key", "/keys/a"});
  CHECK(login.known_hosts_files == Strings{"/home/ada/.ssh/known_hosts", "/known"});
  CHECK(login.key_exchanges == "b,a");
}

TEST_CASE("settings that libssh2 would not honour are left to ssh") {
  for (const std::string setting :
       {"proxyjump gate", "proxycommand nc %h %p", "controlpath /run/c", "hostkeyalias other",
        "certificatefile ~/cert", "checkhostip yes", "pubkeyauthentication false", "setenv A=b",
        "forwardagent yes", "compression yes", "revokedhostkeys /revoked",
        "userknownhostsfile /my files/known", "userknownhostsfile ~/known_%h",
        "identityfile ~/.ssh/%h", "identityagent $AGENT", "pkcs11provider /card.so",
        "hostbasedauthentication yes"}) {
    CAPTURE(setting);
    CHECK_FALSE(login_with(setting + "\n").has_value());
  }
  CHECK_FALSE(plain_login("", "/home/ada", {}).has_value());
}

TEST_CASE("the launcher's variables lie over the login's, and the user's over both") {
  const Environment login{{"HOME", "/far"}, {"SITE", "far"}, {"PATH", "/far"}, {"PMI_RANK", "1"}};
  const Environment launcher{
      {"HOME", "/near"}, {"PATH", "/near"},   {"SSH_AUTH_SOCK", "s"}, {"CUDA_VISIBLE_DEVICES", "3"},
      {"RANK", "8"},     {"RANKING", "kept"}, {"SLURM_JOB_ID", "9"},  {"LEVEL", "near"}};
  config::Host host;
  host.env = {{"LEVEL", {"user"}}, {"MASTER_PORT", {"1234"}}};
  CHECK(inherited_environment(login, launcher, host) == Environment{{"HOME", "/far"},
                                                                    {"SITE", "far"},
                                                                    {"PATH", "/near"},
                                                                    {"RANKING", "kept"},
                                                                    {"SLURM_JOB_ID", "9"},
                                                                    {"LEVEL", "user"},
                                                                    {"MASTER_PORT", "1234"}});
}

struct UnevenJob {
  config::Plan plan;
  Roster roster{.hosts = {{HostId{0}, "local", "10.0.0.1", "eno1", 0, 1},
                          {HostId{1}, "ssh", "10.0.0.2", "eth1", 1, 2}},
                .processes = {{.device = "cpu0"},
                              {.device = "cuda3"},
                              {.local_rank = 1, .device = "cuda1", .device_index = 1}}};
  JobFacts job{plan, roster, "id", 20001};
};

TEST_CASE_FIXTURE(UnevenJob, "defaults yield to the user's values, and the job's facts do not") {
  Environment variables = host_variables(job, 1, {}, 9);
  CHECK(variables["MASTER_ADDR"] + ":" + variables["MASTER_PORT"] == "10.0.0.1:20001");
  CHECK(variables["NCCL_SOCKET_IFNAME"] == "=eth1");
  CHECK(variables["OMP_NUM_THREADS"] == "4");
  CHECK(variables["LOCAL_WORLD_SIZE"] == "2");
  CHECK(host_variables(job, 1, {}, 1)["OMP_NUM_THREADS"] == "1");

  variables = host_variables(job, 1, {{"OMP_NUM_THREADS", "7"}, {"WORLD_SIZE", "99"}}, 9);
  CHECK_FALSE(variables.contains("OMP_NUM_THREADS"));
  CHECK(variables["WORLD_SIZE"] == "3");
}

TEST_CASE_FIXTURE(UnevenJob, "an experiment's worker learns its ordinal through THEANO_FLAGS") {
  CHECK(worker_variables(job, 2, {})["LOCAL_RANK"] == "1");
  CHECK_FALSE(worker_variables(job, 1, {}).contains("THEANO_FLAGS"));
  plan.command.experiment = "lstm";
  CHECK(worker_variables(job, 0, {})["THEANO_FLAGS"] == "device=cpu");
  CHECK(worker_variables(job, 1, {{"THEANO_FLAGS", "a=b"}})["THEANO_FLAGS"] == "a=b,device=cuda0");
}

TEST_CASE(
    "a bare program name is pinned to the launcher's, unless the workers get their own PATH") {
  const auto program_for = [](const std::string& name, const config::Host& host) {
    return command_for({.command = {.program = name}}, host, {{"PATH", "/bin"}}).program;
  };
  CHECK(program_for("sh", {}) == "/bin/sh");
  CHECK(program_for("./sh", {}) == "./sh");
  CHECK(program_for("only-on-the-hosts", {}) == "only-on-the-hosts");
  CHECK(program_for("sh", {.env = {{"PATH", {"/opt"}}}}) == "sh");
}

}  // namespace
}  // namespace platoon::launcher
