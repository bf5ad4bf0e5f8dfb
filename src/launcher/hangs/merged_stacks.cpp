#include "launcher/hangs/merged_stacks.hpp"

#include <algorithm>
#include <set>

#include "base/wire.hpp"
#include "config/json.hpp"

namespace platoon::launcher {
namespace {

using config::Json;
using Stack = MergedStacks::Stack;

constexpr int kStacksFormatVersion = 1;

void drop_native_frames(link::Frames& frames) {
  const auto python = std::ranges::find(frames, false, &link::Frame::is_native);
  if (python != frames.end()) frames.erase(frames.begin(), python);
}

bool is_python(const link::Frames& frames) { return !frames.empty() && !frames.back().is_native; }

// One for each thread, or one that says why there are none.
std::vector<Stack> stacks_of(const RankStacks& rank, bool wants_native) {
  if (rank.processes.empty()) {
    return {
        {.role = "script", .note = rank.ending.empty() ? rank.position.condition : rank.ending}};
  }
  std::vector<Stack> stacks;
  for (std::size_t index = 0; index < rank.processes.size(); ++index) {
    const link::ProcessStacks& process = rank.processes[index];
    const bool is_script = index == rank.position.script.process;
    Stack main{.role = is_script ? "script" : "process",
               .name = process.name,
               .pid = process.pid,
               .waits_in = is_script && rank.position.waits() ? rank.position.operation : "",
               .note = process.problem.empty() ? condition_of(process) : process.problem};
    if (!process.threads.empty()) main.frames = process.threads.front().frames;
    stacks.push_back(std::move(main));
    for (std::size_t thread = 1; thread < process.threads.size(); ++thread) {
      stacks.push_back({.role = "thread",
                        .name = process.threads[thread].name,
                        .pid = process.pid,
                        .frames = process.threads[thread].frames});
    }
  }
  for (Stack& stack : stacks) {
    if (wants_native) break;
    drop_native_frames(stack.frames);
    if (!is_python(stack.frames)) stack.frames = without_wait_internals(std::move(stack.frames));
  }
  return stacks;
}

Json json_of(const Stack& stack) {
  Json frames = Json::array();
  for (const link::Frame& frame : stack.frames) {
    frames.push_back({{"function", config::text_or_null(frame.function)},
                      {"file", frame.file},
                      {"line", frame.line == 0 ? Json() : Json(frame.line)},
                      {"native", frame.is_native},
                      {"own", frame.is_own}});
  }
  return {{"ranks", stack.ranks},
          {"hosts", stack.hosts},
          {"role", stack.role},
          {"name", config::text_or_null(stack.name)},
          {"count", stack.count},
          {"pid", stack.pid == 0 ? Json() : Json(stack.pid)},
          {"waits_in", config::text_or_null(stack.waits_in)},
          {"note", config::text_or_null(stack.note)},
          {"frames", frames}};
}

template <class T>
void read_field(const Json& object, const char* name, T& value) {
  if (object.contains(name) && !object[name].is_null()) object[name].get_to(value);
}

Stack stack_of(const Json& json) {
  Stack stack;
  read_field(json, "ranks", stack.ranks);
  read_field(json, "hosts", stack.hosts);
  read_field(json, "role", stack.role);
  read_field(json, "name", stack.name);
  read_field(json, "count", stack.count);
  read_field(json, "pid", stack.pid);
  read_field(json, "waits_in", stack.waits_in);
  read_field(json, "note", stack.note);
  for (const Json& item : json.at("frames")) {
    link::Frame& frame = stack.frames.emplace_back();
    read_field(item, "function", frame.function);
    read_field(item, "file", frame.file);
    read_field(item, "line", frame.line);
    read_field(item, "native", frame.is_native);
    read_field(item, "own", frame.is_own);
  }
  return stack;
}

}  // namespace

MergedStacks merge_stacks(const JobStacks& job, const Diagnosis& diagnosis,
                          const std::function<bool(int rank)>& wants_native) {
  MergedStacks merged{.summary = diagnosis.text, .blamed = diagnosis.blamed};
  std::map<std::string, std::size_t> places;
  for (const auto& [rank, stacks] : job.ranks) {
    for (Stack& stack : stacks_of(stacks, wants_native(rank))) {
      const std::string key = wire::encode(std::vector{stack.role, stack.waits_in, stack.note}) +
                              wire::encode(stack.frames);
      const auto [place, is_new] = places.emplace(key, merged.stacks.size());
      Stack& known =
          is_new ? merged.stacks.emplace_back(std::move(stack)) : merged.stacks[place->second];
      ++known.count;
      if (known.ranks.empty() || known.ranks.back() != rank) known.ranks.push_back(rank);
      if (known.hosts.empty() || known.hosts.back() != stacks.host)
        known.hosts.push_back(stacks.host);
    }
  }
  const std::set<int> blamed(merged.blamed.begin(), merged.blamed.end());
  std::ranges::stable_sort(merged.stacks, {}, [&blamed](const Stack& stack) {
    const bool is_blamed =
        std::ranges::all_of(stack.ranks, [&blamed](int rank) { return blamed.contains(rank); });
    return std::tuple(!is_blamed, stack.ranks.size(), stack.ranks.front());
  });
  return merged;
}

void narrow(MergedStacks& merged, const std::function<bool(int rank)>& is_wanted,
            bool wants_native) {
  for (Stack& stack : merged.stacks) {
    if (!wants_native) drop_native_frames(stack.frames);
    const std::size_t ranks = stack.ranks.size();
    if (std::erase_if(stack.ranks, std::not_fn(is_wanted)) == 0) continue;
    stack.count = static_cast<int>(stack.count * stack.ranks.size() / ranks);
    stack.pid = 0;
  }
  std::erase_if(merged.stacks, [](const Stack& stack) { return stack.ranks.empty(); });
}

std::string to_json(const MergedStacks& merged) {
  Json json{{"format_version", kStacksFormatVersion},
            {"time", merged.time},
            {"attempt", merged.attempt},
            {"summary", config::text_or_null(merged.summary)},
            {"blamed", merged.blamed},
            {"stacks", Json::array()}};
  for (const Stack& stack : merged.stacks) json["stacks"].push_back(json_of(stack));
  return config::to_text(json);
}

std::optional<MergedStacks> merged_stacks_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    MergedStacks merged;
    read_field(json, "time", merged.time);
    read_field(json, "attempt", merged.attempt);
    read_field(json, "summary", merged.summary);
    read_field(json, "blamed", merged.blamed);
    for (const Json& stack : json.at("stacks")) merged.stacks.push_back(stack_of(stack));
    std::erase_if(merged.stacks, [](const Stack& stack) { return stack.ranks.empty(); });
    return merged;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace platoon::launcher
