#include "config/planning/host_choice.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "config/error.hpp"
#include "config/hosts/host_list.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

// A repeat is refused: it means a second worker to mpirun, and may as well be a slip.
std::vector<Host> listed_hosts(const std::vector<Word>& words, const Context& context) {
  Allowance allowance(kMaxHosts, "hosts in a job");
  std::vector<Host> hosts;
  std::map<std::string, const Word*> named_by;
  for (const Word& word : words) {
    for (Host& host : parse_hosts(word, allowance)) {
      recognise_local(host, context.host_name);
      const auto [first, is_new] = named_by.emplace(identity(host), &word);
      if (!is_new) {
        reject(word, fmt::format("names {0} a second time, after {1}; name it once, as {0}:2 if it "
                                 "is to have two workers",
                                 host.name, quote(first->second->text)));
      }
      hosts.push_back(std::move(host));
    }
  }
  return hosts;
}

std::vector<Host> named_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                              const Context& context) {
  const Given list = layers.find("hosts");
  const Given file = layers.find("hostfile");
  const int layer = std::max(list.layer, file.layer);
  const bool from_list = list && list.layer == layer;
  const bool from_file = file && file.layer == layer;

  if (allocation && layer < kAllocationLayer) {
    if (!allocation->objection.empty()) throw Error(allocation->objection);
    return allocation->hosts;
  }
  // As in the Python Platoon, -D alone asks for this host, whatever the lasting settings say.
  const bool stays_here = !allocation && layer != kFlagLayer && layers.find("devices");
  if (stays_here || (!from_list && !from_file)) {
    return {Host{.name = context.host_name, .is_local = true, .source = "default"}};
  }
  if (from_list && from_file) {
    throw Error(fmt::format("{} and {} both give the hosts; keep either hosts or hostfile",
                            list.words.front().where(), file.last().where()));
  }
  std::vector<Host> hosts =
      from_list ? listed_hosts(list.words, context) : read_hostfile(file.last(), context);
  if (!allocation) return hosts;
  // The command of --rsh may know a host by another name than the scheduler does.
  return within(*allocation, std::move(hosts), /*keeps_spelling=*/bool(layers.find("rsh")));
}

std::vector<Host> without_excluded(std::vector<Host> hosts, const Given& excluded,
                                   const Context& context, const Warn& warn) {
  HostIndex index(hosts, context.host_name);
  std::vector<bool> is_excluded(hosts.size());
  for (const Word& word : excluded.words) {
    const std::vector<std::size_t> found = index.find(word);
    for (const std::size_t position : found) is_excluded[position] = true;
    // A lasting list of broken hosts is expected to name some that this job never had.
    if (found.empty() && excluded.layer == kFlagLayer) {
      warn(fmt::format("{}: {} is not among the job's hosts", word.where(), quote(word.text)));
    }
  }
  std::vector<Host> kept;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (!is_excluded[i]) kept.push_back(std::move(hosts[i]));
  }
  if (kept.empty()) {
    throw Error(fmt::format("{}: every host is excluded; exclude fewer, or name more with -H",
                            excluded.words.front().where()));
  }
  return kept;
}

}  // namespace

std::vector<Host> choose_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                               const Context& context, const Warn& warn) {
  return without_excluded(named_hosts(layers, allocation, context), layers.find("exclude"), context,
                          warn);
}

}  // namespace platoon::config
