#include "config/torchrun/copies.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/schedulers/allocation.hpp"

namespace platoon::config {
namespace {

constexpr int kStaticPort = 29500;
constexpr int kC10dPort = 29400;
constexpr const char* kOrOneCommand = "or start all hosts with one command, by -H";

class CopyPlacer {
 public:
  CopyPlacer(Meeting meeting, std::optional<OuterTask> task, const LaunchContext& context)
      : meeting_(std::move(meeting)), task_(std::move(task)), context_(context) {}

  void place(TorchrunSettings& settings, const Warn& warn) {
    match_task();
    const int nodes = count_nodes();
    const Word& address = settle_address();
    settings.part = {meeting_.is_static ? static_rank(warn) : dynamic_rank(nodes, address), nodes};
    if (settings.part.node_rank >= nodes) {
      throw Error(fmt::format("the node rank is {}, but --nnodes is {}; count the nodes from 0",
                              settings.part.node_rank, nodes));
    }
    settings.master_addr = address.text;
    settings.master_port = meeting_.port != 0   ? meeting_.port
                           : meeting_.is_static ? kStaticPort
                                                : kC10dPort;
  }

 private:
  bool fits(int size) const {
    return size > 1 && size <= meeting_.max_nodes &&
           size >= (meeting_.is_static ? meeting_.max_nodes : meeting_.min_nodes);
  }

  // Leaves `task_` only if its rank can be the node's. A script may run one srun for each node, or
  // keep all tasks of a node but the first from launching.
  void match_task() {
    if (task_ && task_->size == 0 && meeting_.is_static) task_->size = meeting_.max_nodes;
    if (!task_ || fits(task_->size)) return;
    if (task_->node && task_->is_first_on_node && fits(static_cast<int>(task_->nodes.size()))) {
      task_->rank = *task_->node;
      task_->size = static_cast<int>(task_->nodes.size());
      return;
    }
    const bool is_told = meeting_.node_rank && (meeting_.is_static || task_->nodes.empty());
    if (!is_told && task_->size > 1 && !task_->nodes.empty()) {
      reject(*meeting_.nodes,
             fmt::format("does not match the {} that {} has started; start one on each node, as "
                         "with --ntasks-per-node=1",
                         count_of(task_->size, "task"), task_->launcher));
    }
    task_.reset();
  }

  // The static back end waits for the greater number.
  int count_nodes() const {
    if (task_) return task_->size;
    if (meeting_.is_static || meeting_.min_nodes == meeting_.max_nodes) return meeting_.max_nodes;
    reject(
        *meeting_.nodes,
        fmt::format("is a range, but launchers that are started one on each host cannot agree on "
                    "a number; give the exact one, {}",
                    kOrOneCommand));
  }

  bool spans_nodes() const { return task_ && task_->nodes.size() > 1; }

  const Word& settle_address() {
    if (!meeting_.address) {
      const Word port{variable(context_, "MASTER_PORT"), "MASTER_PORT"};
      meeting_.address = {variable(context_, "MASTER_ADDR"), "MASTER_ADDR"};
      if (meeting_.address->text.empty()) {
        meeting_.address = {spans_nodes() ? task_->nodes.front() : "127.0.0.1", "default"};
      } else if (meeting_.port == 0 && !port.text.empty()) {
        meeting_.port = parse_whole(port, 1, 65535);
      }
    }
    if (spans_nodes() && task_->rank > 0 && meeting_.has_loopback_address()) {
      reject(*meeting_.address, fmt::format("leads each node to itself; name the first node, {}",
                                            printable(task_->nodes.front())));
    }
    return *meeting_.address;
  }

  int static_rank(const Warn& warn) const {
    if (!meeting_.node_rank) return task_ ? task_->rank : 0;
    if (meeting_.node_rank == 0 && task_ && task_->rank > 0 && hosts_meeting() == false) {
      warn(fmt::format(
          "the node rank is 0, but {} has started this launcher as number {}; if a variable was "
          "expanded before that, leave --node-rank out",
          task_->launcher, task_->rank));
    }
    return *meeting_.node_rank;
  }

  // torchrun ignores --node-rank here, so many scripts give each node the same, and it comes
  // second.
  int dynamic_rank(int nodes, const Word& address) const {
    const std::optional<bool> is_host = hosts_meeting();
    std::optional<int> rank = task_ ? rank_of_task(address) : meeting_.node_rank;
    if (!rank) rank = rank_of_pod(address);
    if (!rank && nodes == 2 && (meeting_.is_host || !meeting_.has_loopback_address()))
      rank = is_host == true ? 0 : 1;
    if (!rank) {
      throw Error(fmt::format(
          "this launcher cannot tell which of the {} nodes it is, since Platoon's do not talk to "
          "each other; give each its --node-rank, with 0 on {}, {}",
          nodes, address.text, kOrOneCommand));
    }
    const bool is_alone_on_node = task_ && std::ssize(task_->nodes) == nodes;
    if (rank == 0 ? is_host == false : is_host == true && is_alone_on_node) {
      reject(address, fmt::format("must be the host of node 0, where the workers meet, but {} is "
                                  "node {}; name {}, {}",
                                  context_.host_name, *rank,
                                  spans_nodes() ? printable(task_->nodes.front()) : "that host",
                                  kOrOneCommand));
    }
    return *rank;
  }

  // The node that the address names changes places with the first.
  int rank_of_task(const Word& address) const {
    const std::vector<std::string>& nodes = task_->nodes;
    const auto named = std::ranges::find(nodes, short_name(address.text), short_name);
    if (named == nodes.end() || std::ssize(nodes) != task_->size) return task_->rank;
    const int first = static_cast<int>(named - nodes.begin());
    return task_->rank == first ? 0 : task_->rank == 0 ? first : task_->rank;
  }

  // The pods of an elastic PyTorchJob or a StatefulSet are NAME-0, NAME-1 and so on.
  std::optional<int> rank_of_pod(const Word& address) const {
    const std::string first = short_name(address.text);
    const std::string own = short_name(context_.host_name);
    if (variable(context_, "KUBERNETES_SERVICE_HOST").empty() || !first.ends_with("-0") ||
        !own.starts_with(first.substr(0, first.size() - 1))) {
      return std::nullopt;
    }
    return parse_number<std::uint16_t>(own.substr(first.size() - 1));
  }

  // Nothing if the address cannot be looked up.
  std::optional<bool> hosts_meeting() const {
    if (meeting_.is_host || !meeting_.address) return meeting_.is_host;
    if (to_lower(meeting_.address->text) == to_lower(context_.host_name)) return true;
    return context_.resolves_here ? context_.resolves_here(meeting_.address->text) : std::nullopt;
  }

  Meeting meeting_;
  std::optional<OuterTask> task_;
  const LaunchContext& context_;
};

}  // namespace

void place_copy(Meeting meeting, const std::optional<OuterTask>& task, const LaunchContext& context,
                const Warn& warn, TorchrunSettings& settings) {
  CopyPlacer(std::move(meeting), task, context).place(settings, warn);
}

}  // namespace platoon::config
