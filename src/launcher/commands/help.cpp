// `platoon help`: prints the manual page of a command or topic.

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/help/screens.hpp"
#include "config/messages.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"

namespace platoon::launcher {

bool asks_for_help(const std::vector<std::string>& arguments) {
  return std::any_of(arguments.begin(), std::ranges::find(arguments, "--"),
                     [](const std::string& word) { return word == "--help" || word == "-h"; });
}

int help_command(const std::vector<std::string>& arguments) {
  if (arguments.size() > 1) {
    throw config::Error(fmt::format("unexpected {}; `platoon help` explains one command at a time",
                                    config::quote(arguments[1])));
  }
  std::string topic = arguments.empty() ? "platoon" : arguments.front();
  if (topic == "platoon-launcher") topic = "run";
  if (const config::Page* page = config::find_page(topic)) return print(config::full_help(*page));

  std::vector<std::string> topics;
  for (const config::Page& page : config::pages()) topics.emplace_back(page.name);
  const std::string meant = config::nearest(topic, topics);
  throw config::Error(fmt::format("there is no help on {}; {}", config::quote(topic),
                                  meant.empty()
                                      ? "there is on " + join(topics, ", ")
                                      : fmt::format("did you mean `platoon help {}`?", meant)));
}

}  // namespace platoon::launcher
