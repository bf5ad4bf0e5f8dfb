#include "agent/processes/tool_runner.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

// Empty if the tool has succeeded.
std::string failure_of(const std::string& name, const ToolResult& result) {
  constexpr std::size_t kQuotedBytes = 600;
  if (result.status.succeeded()) return "";
  const std::string said = join(last_lines_of(result), " ").substr(0, kQuotedBytes);
  return name + " " + result.status.describe() + (said.empty() ? "" : ": " + said);
}

}  // namespace

std::vector<std::string> last_lines_of(const ToolResult& result) {
  constexpr std::ptrdiff_t kLines = 4;
  constexpr std::size_t kLineBytes = 300;
  std::vector<std::string> lines = nonblank_lines(result.output + "\n" + result.error);
  lines.erase(lines.begin(), lines.end() - std::min(kLines, std::ssize(lines)));
  for (std::string& line : lines) line = line.substr(0, kLineBytes);
  return lines;
}

void ToolRunner::run(const ToolRuns& tool, OnDone on_done) {
  const std::string name = std::filesystem::path(tool.path).filename();
  const auto group = groups_.emplace(groups_.end(), loop_);
  group->answers.resize(tool.runs.size());
  group->on_done = std::move(on_done);
  for (std::size_t index = 0; index < tool.runs.size(); ++index) {
    SpawnRequest request{tool.path, tool.runs[index], tool.environment};
    request.arguments.insert(request.arguments.begin(), tool.path);
    request.dies_with_parent = true;
    const auto on_exit = [this, group, index, name](const ToolResult& result) {
      group->running.erase(index);
      group->answers[index] = {result, failure_of(name, result)};
      if (group->running.empty()) finish(group);
    };
    try {
      group->running.emplace(index, children_.run_tool(std::move(request), on_exit));
    } catch (const std::system_error& error) {
      group->answers[index].failure = error.what();
    }
  }
  if (group->running.empty()) return finish(group);
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(tool.timeout).count();
  group->timer.start(tool.timeout, [this, group, name, seconds] {
    // The killed runs are not waited for: a process stuck in a driver outlasts SIGKILL.
    for (const auto& [index, child] : group->running) {
      child.signal_group(SIGKILL);
      ToolAnswer& answer = group->answers[index];
      answer.failure = name + " did not answer within " + std::to_string(seconds) + " s";
      answer.is_hung = true;
    }
    finish(group);
  });
}

void ToolRunner::finish(std::list<RunGroup>::iterator group) {
  const ToolAnswers answers = std::move(group->answers);
  const OnDone on_done = std::move(group->on_done);
  groups_.erase(group);
  on_done(answers);
}

}  // namespace platoon::agent
