#include "launcher/commands/completion/completion.hpp"

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "config/help/pages.hpp"
#include "config/messages.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/completion/names.hpp"

namespace platoon::launcher {
namespace {

using config::Option;
using Known = std::span<const Option>;
using Words = std::span<const std::string>;

struct Offer {
  Candidates candidates;
  std::string kept;
  std::string kind = "words";
};

// What the words before the cursor imply for the next one.
struct Position {
  const Option* option = nullptr;  // whose value may come next
  bool needs_value = false;
  bool has_operand = false;
};

// The launcher's own parser is no use here: it rejects a line that is not finished.
Position position_after(Words words, Known known) {
  Position at;
  for (const std::string& word : words) {
    if (at.needs_value) {
      at.needs_value = false;
      if (at.option->takes != Option::Takes::list) at.option = nullptr;
    } else if (word.starts_with('-')) {
      const Option* option = config::option_spelled(word, known);
      at.needs_value = option != nullptr && option->takes != Option::Takes::nothing;
      at.option = at.needs_value ? option : nullptr;
    } else if (at.option == nullptr) {
      at.has_operand = true;
    }
  }
  return at;
}

Offer offer_value(const Option& option, const std::string& flag, const std::string& typed) {
  const auto up_to = [&](const char* marks) {
    return flag + typed.substr(0, typed.find_last_of(marks) + 1);
  };
  if (option.placeholder == "HOST...") return {ssh_aliases(), up_to(",@/")};
  if (option.placeholder == "FILE") return {{}, flag, "files"};
  if (option.placeholder == "DIR") return {{}, flag, "folders"};
  if (option.placeholder == "PROGRAM") return {{}, flag, "commands"};
  if (option.name == "network") return {network_interfaces(), flag};
  Offer offer{.kept = up_to(",")};
  for (const std::string_view choice : option.choices) offer.candidates[std::string(choice)];
  return offer;
}

Offer offer_options(Known known, const std::string& typed) {
  Offer offer;
  for (const Option& option : known) {
    offer.candidates[fmt::format("--{}", option.name)] = option.help;
    if (option.has_no_form() && typed.starts_with("--no")) {
      offer.candidates[fmt::format("--no-{}", option.name)] = fmt::format("Undo {}", option.name);
    }
    if (option.letter != 0 && typed == std::string{'-', option.letter}) offer.candidates[typed];
  }
  return offer;
}

// Offers an option, an option's value, or the result of `operands` if that is not null.
Offer offer_argument(Words words, Known known, Candidates (*operands)(),
                     bool takes_several = false) {
  const std::string& typed = words.back();
  const Position at = position_after(words.first(words.size() - 1), known);
  if (at.needs_value || (at.option != nullptr && !typed.starts_with('-'))) {
    return offer_value(*at.option, "", typed);
  }
  if (const std::size_t equals = typed.find('='); equals != std::string::npos) {
    if (const Option* option = config::option_spelled(typed.substr(0, equals), known)) {
      return offer_value(*option, typed.substr(0, equals + 1), typed.substr(equals + 1));
    }
  }
  if (!typed.starts_with('-') && (takes_several || !at.has_operand) && operands != nullptr) {
    if (Candidates names = operands(); !names.empty()) return {std::move(names)};
  }
  return offer_options(known, typed);
}

// No list goes on past one word there, and from the script on the words are the script's.
Offer offer_for_torchrun(const config::Page& page, Words typed) {
  std::vector<Option> known(page.options.begin(), page.options.end());
  for (Option option : config::options()) {
    if (option.takes == Option::Takes::list) option.takes = Option::Takes::one;
    known.push_back(option);
  }
  std::vector<std::string> words(typed.begin(), typed.end());
  for (std::string& word : std::span(words).first(words.size() - 1))
    std::ranges::replace(word, '_', '-');
  const Position at = position_after(Words(words).first(words.size() - 1), known);
  if (at.has_operand || (!at.needs_value && !words.back().starts_with('-')))
    return {.kind = "files"};
  return offer_argument(words, known, nullptr);
}

Offer offer_pages(bool commands_only) {
  Offer offer;
  for (const config::Page& page : config::pages()) {
    if (page.is_command || !commands_only) offer.candidates[std::string(page.name)] = page.summary;
  }
  return offer;
}

Offer offer_for(std::string_view name, Words words) {
  if (name == "platoon") {
    if (words.size() > 1) return offer_for(words.front(), words.subspan(1));
    if (words.front().starts_with('-')) return {{{"--help", ""}, {"--version", ""}}};
    return offer_pages(/*commands_only=*/true);
  }
  const config::Page* page = config::find_page(name);
  if (page == nullptr || !page->is_command) return {};
  if (name == "help") return words.size() == 1 ? offer_pages(/*commands_only=*/false) : Offer{};
  if (name == "torchrun") return offer_for_torchrun(*page, words);

  const auto dashes = std::find(words.begin(), words.end() - 1, "--");
  const bool is_after_dashes = dashes != words.end() - 1;
  if (page->options_follow_dashes) {
    return is_after_dashes ? offer_argument({dashes + 1, words.end()}, page->options, nullptr)
                           : offer_argument(words, config::options(), nullptr);
  }
  const bool takes_job = page->usage.find("JOB") != std::string_view::npos;
  if (takes_job && words.back().find('/') != std::string::npos) return {.kind = "folders"};
  if (name == "stop") return offer_argument(words, page->options, running_jobs);
  const bool takes_several = page->usage.find("JOB...") != std::string_view::npos;
  if (takes_job) return offer_argument(words, page->options, jobs, takes_several);
  if (is_after_dashes) return {.kind = fmt::format("program {}", words.end() - dashes - 1)};
  std::vector<Option> known(page->options.begin(), page->options.end());
  if (name != "run") known.insert(known.end(), config::options().begin(), config::options().end());
  return offer_argument(words, known, experiments);
}

bool is_plain(const std::string& text) { return config::printable(text) == text; }

}  // namespace

int complete(std::string_view page, const std::vector<std::string>& words) {
  return reporting_errors([&] {
    const bool can_answer = !words.empty() && is_plain(words.back());
    const Offer offer = can_answer ? offer_for(page, words) : Offer{};
    std::string text = fmt::format("{}\n{}\n", offer.kind, offer.kept);
    for (const auto& [word, meaning] : offer.candidates) {
      if (is_plain(word)) text += fmt::format("{}\t{}\n", word, config::printable(meaning));
    }
    return print(text);
  });
}

}  // namespace platoon::launcher
