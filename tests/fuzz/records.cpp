#include "agent/claims/claim_names.hpp"
#include "agent/health/xid_log.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "config/error.hpp"
#include "fuzz/targets.hpp"
#include "launcher/hosts/transports/slurm_grants.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"
#include "launcher/queue/linger_protocol.hpp"
#include "launcher/queue/queue_protocol.hpp"
#include "launcher/queue/submission.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/protocol.hpp"
#include "link/files/relocation.hpp"
#include "link/resumable_stream.hpp"

namespace platoon::fuzz {
namespace {

// Any user of a host can publish these names.
void read_claims(std::string_view input) {
  agent::ClaimNames names;
  for (const std::string& rest : split(input, '\n')) {
    agent::is_obstacle(*names.insert("platoon-g1/" + rest).first);
  }
  const link::Claims claims = agent::read_claims(names);
  require(wire::decode<link::Claims>(wire::encode(claims)) == claims);
}

void read_job_files(std::string_view input) {
  launcher::start_event_of(input);
  if (const auto run = launcher::run_status_of(input)) {
    require(launcher::run_status_of(launcher::to_json_line(*run)).has_value());
  }
  if (const auto status = launcher::job_status_from_json(input)) {
    require(launcher::job_status_from_json(launcher::to_json(*status)).has_value());
    const std::vector<launcher::watch::JobView> jobs{{*status}};
    launcher::watch::as_table(jobs, {.width = 80});
    launcher::watch::as_json(jobs, -1);
    launcher::watch::describe_job(jobs.front());
  }
}

void read_ssh_output(std::string_view input) {
  launcher::plain_login(input, "/home/ada", {});
  launcher::master_ends_with_session(input);
  launcher::jump_login(input);
  launcher::link_options(input, std::chrono::seconds(60));
  launcher::explain_ssh_end({.code = launcher::kSshFailed}, std::string(input), "h");
}

void read_scontrol_output(std::string_view input) {
  try {
    launcher::step_options(input, {.job = "7", .node = "n2"});
  } catch (const config::Error&) {
    // The login fails with its words.
  }
}

void read_kernel_log(std::string_view input) {
  for (const link::Xid& xid : agent::xids_in(input)) require(xid.number > 0);
}

void read_shipped_file(std::string_view input) {
  for (const char* path : {"/env/bin/tool", "/env/pyvenv.cfg"}) {
    const std::string moved = link::relocated(path, input, {{"/env"}, "/work", "/copy"}, "/root");
    require(input.find('\0') == input.npos || moved.size() == input.size());
  }
}

// Each line is a frame from the peer, and an empty one is a new connection.
void read_stream(std::string_view input) {
  link::ResumableStream stream([](std::string_view, bool) {}, [] { return Clock::time_point(); });
  stream.begin();
  for (const std::uint32_t queue : {0, 1}) stream.send(std::string(20 << 10, 'x'), queue);
  try {
    for (const std::string& frame : split(input, '\n')) {
      stream.receive(frame,
                     [&stream](std::string_view text) { stream.send(std::string(text), {}); });
      if (frame.empty() && stream.can_resume(2)) stream.resume(2);
    }
  } catch (const wire::Malformed&) {
    // It ends the link.
  }
}

template <class Message>
void read_message(std::string_view input) {
  try {
    wire::decode<Message>(input);
  } catch (const wire::Malformed&) {
    // As its readers expect.
  }
}

const std::map<char, void (*)(std::string_view)> kReaders{
    {'c', read_claims},
    {'j', read_job_files},
    {'s', read_ssh_output},
    {'n', read_scontrol_output},
    {'x', read_kernel_log},
    {'e', read_shipped_file},
    {'r', read_stream},
    {'F', read_message<link::FileRequest>},
    {'S', read_message<launcher::Submission>},
    {'Q', read_message<launcher::ToQueue>},
    {'q', read_message<launcher::FromQueue>},
    {'B', read_message<launcher::FromBorrower>},
    {'b', read_message<launcher::ToBorrower>},
    {'W', read_message<launcher::watch::ToServer>},
    {'w', read_message<launcher::watch::ToClient>}};

// The first byte chooses the reader.
void run_records(std::string_view input) {
  if (!input.empty() && kReaders.contains(input[0])) kReaders.at(input[0])(input.substr(1));
}

std::vector<std::string> records_examples() {
  using namespace std::string_literals;
  using namespace launcher;
  return {
      "cl/1\nh/n/0/job/5/6/1/a\nw/n/0/next/7/0/7/2/1/b\nk/n/next/1\nn/n",
      R"(j{"format_version":1,"id":"a","state":"failed","started_at":"2026-01-02T03:04:05.000006Z",
"hosts":[{"name":"h","workers":[{"rank":0}]}],"attempt":1,"failed_attempts":[{"failures":[{}]}],
"outcome":{"ended_at":"2026-01-03T03:04:05.000006Z","exit_code":1,"failures":[{"rank":0}]}})",
      R"(j{"format_version":1,"id":"a","sweep":{"runs":{"queued":2,"failed":1}}})",
      R"(j{"number":1,"values":{"a":"b"},"started_at":"","event":"worker_started","rank":0})",
      "shostname h\nport 22\nuser a\nidentityfile ~/k\nuserknownhostsfile ~/a /b\n",
      "sserveraliveinterval 15\ncontrolpath none\n",
      "sproxyjump a,b@[::1]:22\nssh: connect to host h port 22: Connection refused\n",
      "nJobId=7 JobState=RUNNING\n   Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0-1)\n",
      "x4,1,2,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n",
      "e#!/env/bin/python\nhome = /env/bin\n/work/src\n",
      "e\177ELF\0/env/lib:/env/x\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"s,
      "r\xff\nwhole\n\xfd\1\0\0\0a\n\xfc\1\0\0\0b\n\n\xfe"s + wire::encode(std::uint64_t{4}),
      'F' + wire::encode(link::FileRequest{link::StoreEnvironment{{"h:/env", {{"/env"}}, {{}}}}}),
      'S' + wire::encode(Submission{.arguments = {"a"}, .files = {{"/rc", "text"}}}),
      'Q' + wire::encode(ToQueue{Submit{}}),
      'q' + wire::encode(FromQueue{Accepted{"/logs"}}),
      'B' + wire::encode(FromBorrower{OpenLink{1, "h"}}),
      'b' + wire::encode(ToBorrower{HostReached{1, "ssh"}}),
      'W' + wire::encode(watch::ToServer{watch::AskStacks{{1}}}),
      'w' + wire::encode(watch::ToClient{watch::Readings{{{0, {}}}}})};
}

}  // namespace

Target records_target() { return {run_records, records_examples}; }

}  // namespace platoon::fuzz
