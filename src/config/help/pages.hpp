#pragma once

// The text of the help, one page for each command. --help, `platoon help` and the manual pages are
// all made from it.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"

namespace platoon::config {

// Text in a page is plain, and wrapped within 78 columns. Blank lines separate paragraphs. An
// indented paragraph is a table or an example, and keeps its line breaks.
struct Section {
  std::string title;
  std::string text;
};

// The help for one command, or for the rc files.
struct Page {
  std::string_view name;  // as `platoon help` takes it
  bool is_command = true;
  std::string_view summary;
  std::string_view examples;
  std::string_view usage;  // one form a line
  std::string note;        // the few lines of description that --help has room for

  OptionTable options;
  bool options_follow_dashes = false;  // `options` go after --, and those of `run` before it
  // The options that --help explains; it only names the rest. Empty: it explains them all.
  std::vector<std::string_view> common_options;

  std::vector<Section> sections;
};

std::span<const Page> pages();
const Page* find_page(std::string_view name);

}  // namespace platoon::config
