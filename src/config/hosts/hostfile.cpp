#include "config/hosts/hostfile.hpp"

#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/hosts/host_list.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

// The words of a line, where `slots = 4` is the one word `slots=4`.
std::vector<Word> split_fields(const Word& line) {
  std::vector<Word> fields;
  for (Word& word : split_list(line)) {
    if (fields.size() > 1 && (fields.back().text.ends_with('=') || word.text.starts_with('='))) {
      fields.back().text += word.text;
    } else {
      fields.push_back(std::move(word));
    }
  }
  return fields;
}

// What the fields after a host's name say about it.
struct HostfileFields {
  std::optional<int> slots;
  std::optional<Word> max_slots;  // used only if there is no other count, as in Open MPI
  std::string user;
  int port = 0;

  void read(const Word& field, const Word& line) {
    const std::size_t equals = field.text.find('=');
    if (equals == std::string::npos) {
      reject(line, "is not a host line; write one host a line, as name, name:4 or name slots=4");
    }
    const std::string key = to_lower(field.text.substr(0, equals));
    const Word value{field.text.substr(equals + 1), line.source};
    if (key == "slots" || key == "cpu" || key == "count") {
      if (slots) reject(line, "has two counts of workers; keep one");
      slots = parse_worker_count(value);
    } else if (key == "max_slots" || key == "max-slots") {
      max_slots = value;
    } else if (key == "user" || key == "username") {
      user = parse_user(value.text, field);
    } else if (key == "port") {
      port = parse_port(value.text, field);
    } else if (key != "ifhn" && key != "binding") {  // MPICH's fields, which are ignored
      reject(field, "is not a field of a hostfile; use slots=, max_slots=, user= or port=");
    }
  }
};

std::vector<Host> parse_line(const Word& line, Allowance& allowance) {
  const std::vector<Word> words = split_fields(line);
  if (words.empty()) return {};
  HostfileFields fields;
  for (std::size_t i = 1; i < words.size(); ++i) fields.read(words[i], line);

  std::vector<Host> hosts = parse_hosts(words.front(), allowance);
  for (Host& host : hosts) {
    if (host.workers.value && fields.slots) reject(line, "has two counts of workers; keep one");
    if (fields.slots) {
      host.workers = {fields.slots, line.source};
    } else if (fields.max_slots && !host.workers.value) {
      host.workers = {parse_worker_count(*fields.max_slots), line.source};
    }
    if (!fields.user.empty()) host.user = fields.user;
    if (fields.port != 0) host.port = fields.port;
  }
  return hosts;
}

// Adds up the lines that name the same host.
class HostMerger {
 public:
  void add(Host host, const Word& line) {
    const auto [position, is_new] = positions_.emplace(identity(host), hosts_.size());
    if (is_new) {
      allowance_.take(1, line);
      hosts_.push_back(std::move(host));
    } else {
      add_to(hosts_[position->second], host, line);
    }
  }

  std::vector<Host> finish() && {
    for (Host& host : hosts_) {
      if (line_per_worker_ && !host.workers.value && !host.devices.value) {
        host.workers = {1, host.source};
      }
    }
    return std::move(hosts_);
  }

 private:
  void add_to(Host& first, const Host& again, const Word& line) {
    if (first.user != again.user) {
      reject(line, fmt::format("names the host of {} with another user; keep one", first.source));
    }
    if (first.devices.value || again.devices.value) {
      if (!first.workers.value && !again.workers.value && add_devices(first, again, line)) return;
      reject(line, fmt::format("names the host of {} again; give both lines devices and no count, "
                               "or keep one",
                               first.source));
    }
    const int sum = first.workers.value.value_or(1) + again.workers.value.value_or(1);
    if (sum > kMaxWorkersPerHost) {
      reject(line, fmt::format("goes past the limit of {} workers on a host", kMaxWorkersPerHost));
    }
    first.workers = {sum, first.source};
    if (!again.workers.value) line_per_worker_ = true;
  }

  std::vector<Host> hosts_;
  std::map<std::string, std::size_t> positions_;
  Allowance allowance_{kMaxHosts, "hosts in a job"};
  // A repeated bare name marks PBS's dialect, in which a host named once has one worker. In a
  // plain list of names, such a host has no count.
  bool line_per_worker_ = false;
};

}  // namespace

std::vector<Host> read_hostfile(const Word& path, const LaunchContext& context) {
  const std::string text = read_text(path, context);
  const std::string file = printable(path.text);
  Allowance mentions(kMaxWorkers, "workers in a job");
  HostMerger merger;
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view content = trim(take_line(rest));
    if (content.empty()) continue;
    const Word line{std::string(content), fmt::format("{}:{}", file, number)};
    for (Host& host : parse_line(line, mentions)) {
      recognise_local(host, context);
      merger.add(std::move(host), line);
    }
  }
  std::vector<Host> hosts = std::move(merger).finish();
  if (hosts.empty()) reject(path, "names no host, as it is empty or all comments; list one a line");
  return hosts;
}

}  // namespace platoon::config
