#include "launcher/queue/secrets.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/command_line.hpp"
#include "config/error.hpp"
#include "config/torchrun/torchrun_line.hpp"

namespace platoon::launcher {
namespace {

// No argument can hold this. It stands in place of a value, and the variable's name follows.
constexpr char kValueMark = '\0';

// The lines that are in [env] sections, or those that are not. An indented line may continue a
// value, so it never ends such a section.
std::string lines_by_section(const std::string& text, bool wants_env) {
  std::string kept;
  bool is_env = false;
  for (const std::string& line : split(text, '\n')) {
    const std::string_view bare = trim(line);
    if (bare.starts_with('[') && to_lower(trim(bare.substr(1))).starts_with("env")) {
      is_env = true;
    } else if (line.starts_with('[')) {
      is_env = false;
    }
    if (is_env == wants_env) kept.append(line).push_back('\n');
  }
  return kept;
}

}  // namespace

void drop_env_sections(Submission& submission) {
  for (auto& [path, text] : submission.files) {
    if (text) text = lines_by_section(*text, /*wants_env=*/false);
  }
}

void drop_env_values(Submission& submission) {
  std::vector<std::string>& arguments = submission.arguments;
  const config::CommandLine line = submission.verb == config::Verb::torchrun
                                       ? config::parse_torchrun_line(arguments).platoon
                                       : config::parse_command_line(arguments);
  const auto dashes = std::ranges::find(arguments, "--");
  for (const config::Word& setting : line.values("env")) {
    const std::string name = setting.text.substr(0, setting.text.find('='));
    const auto word = std::find_if(arguments.begin(), dashes, [&](const std::string& one) {
      return one == setting.text || one == "-e" + setting.text || one == "-e=" + setting.text ||
             one == "--env=" + setting.text;
    });
    if (word == dashes || name == setting.text) continue;
    word->resize(word->size() - (setting.text.size() - name.size() - 1));
    word->append(kValueMark + name);
  }
}

std::vector<std::string> restore_env(Submission& submission, const Environment& environment) {
  drop_env_sections(submission);
  const config::LaunchContext now;
  for (auto& [path, text] : submission.files) {
    if (text && config::file_exists({path}, now))
      *text += lines_by_section(config::read_text({path}, now), /*wants_env=*/true);
  }
  std::vector<std::string> names;
  for (std::string& word : submission.arguments) {
    const std::size_t mark = word.find(kValueMark);
    if (mark == std::string::npos) continue;
    const std::string& name = names.emplace_back(word.substr(mark + 1));
    if (!environment.contains(name)) {
      throw config::Error(
          fmt::format("the job had -e {0}, whose value is stored only for a queued job; give it as "
                      "in `{0}=VALUE platoon rerun JOB`",
                      name));
    }
    word.replace(mark, std::string::npos, environment.at(name));
  }
  return names;
}

}  // namespace platoon::launcher
