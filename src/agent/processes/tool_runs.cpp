#include "agent/processes/tool_runs.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

std::string last_words(const ToolResult& result) {
  constexpr std::size_t kLines = 4;
  constexpr std::size_t kBytes = 600;
  std::vector<std::string> lines = nonblank_lines(result.output + "\n" + result.error);
  lines.erase(lines.begin(), lines.end() - std::ptrdiff_t(std::min(kLines, lines.size())));
  return lines.empty() ? "" : ": " + join(lines, " ").substr(0, kBytes);
}

// Runs of one tool, which live until the last of them is reaped.
struct Batch {
  ToolAnswers answers;
  std::map<std::size_t, pid_t> running;  // by place in `answers`
  std::function<void(const ToolAnswers&)> on_done;
  Timer patience;

  explicit Batch(EventLoop& loop) : patience(loop) {}

  void finish_if_done() {
    if (!running.empty()) return;
    patience.cancel();
    on_done(answers);
  }

  // Does not wait for them to end: a process stuck in a driver outlasts SIGKILL.
  void give_up(const std::string& failure) {
    for (const auto& [place, pid] : std::exchange(running, {})) {
      ::kill(-pid, SIGKILL);
      answers[place].failure = failure;
      answers[place].is_hung = true;
    }
    on_done(answers);
  }
};

}  // namespace

void run_together(EventLoop& loop, Children& children, const ToolRuns& tool,
                  std::function<void(const ToolAnswers&)> on_done) {
  const std::string name = std::filesystem::path(tool.path).filename();
  const auto batch = std::make_shared<Batch>(loop);
  batch->answers.resize(tool.runs.size());
  batch->on_done = std::move(on_done);
  for (std::size_t place = 0; place < tool.runs.size(); ++place) {
    SpawnRequest request{tool.path, tool.runs[place], tool.environment};
    request.arguments.insert(request.arguments.begin(), tool.path);
    request.dies_with_parent = true;
    const auto on_exit = [batch, place, name](const ToolResult& result) {
      if (batch->running.erase(place) == 0) return;
      const bool is_well = result.status.succeeded();
      batch->answers[place] = {
          result, is_well ? "" : name + " " + result.status.describe() + last_words(result)};
      batch->finish_if_done();
    };
    try {
      const pid_t pid = children.run_tool(std::move(request), on_exit);
      batch->running[place] = pid;
    } catch (const std::system_error& error) {
      batch->answers[place].failure = error.what();
    }
  }
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(tool.patience).count();
  batch->patience.start(tool.patience, [waiting = batch.get(), name, seconds] {
    waiting->give_up(name + " did not answer within " + std::to_string(seconds) + " s");
  });
  batch->finish_if_done();
}

}  // namespace platoon::agent
