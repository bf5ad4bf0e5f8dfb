#include "config/torchrun/meeting.hpp"

#include "base/interfaces.hpp"
#include "base/text.hpp"
#include "config/limits.hpp"

namespace platoon::config {
namespace {

constexpr int kHighestPort = 65535;

Word part_of(const Word& word, std::string_view text) {
  return {std::string(trim(text)), word.source, word.flag};
}

void read_nodes(const Word& nodes, Meeting& meeting) {
  const std::vector<std::string> ends = split(nodes.text, ':');
  meeting.nodes = nodes;
  meeting.min_nodes = parse_whole(part_of(nodes, ends.front()), 1, kMaxHosts);
  meeting.max_nodes = parse_whole(part_of(nodes, ends.back()), 1, kMaxHosts);
  if (ends.size() > 2 || meeting.min_nodes > meeting.max_nodes)
    reject(nodes, "is neither a number of hosts nor MIN:MAX");
}

Word parse_address(const Word& whole, std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.size() > kMaxNameBytes || !is_name(text, "_.:-"))
    reject(whole, "names no host; give the name or address of the host of rank 0");
  return part_of(whole, text);
}

void read_endpoint(const Word& endpoint, Meeting& meeting) {
  const std::string_view text = trim(endpoint.text);
  const std::size_t colon = text.ends_with(']') ? text.npos : text.rfind(':');
  meeting.address = parse_address(endpoint, text.substr(0, colon));
  if (colon != text.npos)
    meeting.port = parse_whole(part_of(endpoint, text.substr(colon + 1)), 0, kHighestPort);
}

void read_rendezvous_settings(const Word& settings, Meeting& meeting) {
  for (const std::string& setting : split(settings.text, ',')) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) reject(settings, "is not a list of KEY=VALUE");
    if (trim(setting.substr(0, equals)) != "is_host") continue;
    const std::string value = to_lower(trim(setting.substr(equals + 1)));
    meeting.is_host = value == "1" || value.starts_with('t') || value.starts_with('y');
  }
}

}  // namespace

bool Meeting::has_loopback_address() const {
  return address && (to_lower(address->text) == "localhost" ||
                     Interface{.address = address->text}.is_loopback());
}

Meeting read_meeting(const TorchrunLine& line) {
  Meeting meeting{.is_standalone = line.is_on("standalone")};
  if (const Word* nodes = line.find("nnodes")) read_nodes(*nodes, meeting);
  if (const Word* rank = line.find("node-rank"))
    meeting.node_rank = parse_whole(*rank, 0, kMaxHosts);
  if (const Word* port = line.find("master-port"))
    meeting.port = parse_whole(*port, 0, kHighestPort);
  if (meeting.is_standalone) {
    return {meeting.nodes,          meeting.min_nodes,  meeting.max_nodes, std::nullopt,
            /*is_standalone=*/true, /*is_static=*/false};
  }

  const Word* backend = line.find("rdzv-backend");
  const Word* endpoint = line.find_text("rdzv-endpoint");
  const Word* id = line.find("rdzv-id");
  meeting.is_static = backend == nullptr || backend->text == "static";
  meeting.run_id = id != nullptr ? id->text : "none";
  if (const Word* settings = line.find_text("rdzv-conf"))
    read_rendezvous_settings(*settings, meeting);
  if (endpoint != nullptr) {
    if (!meeting.is_static) meeting.port = 0;
    read_endpoint(*endpoint, meeting);
  } else if (const Word* address = line.find("master-addr")) {
    meeting.address = parse_address(*address, trim(address->text));
  }
  // With one node and no port, torchrun implies --standalone.
  if (meeting.is_static && meeting.max_nodes == 1 && !endpoint && !line.find("master-port")) {
    meeting.is_static = false;
    meeting.run_id.clear();
  }
  return meeting;
}

}  // namespace platoon::config
