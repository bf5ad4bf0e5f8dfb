// write_manual FOLDER VERSION DATE: writes each page of config/help/pages.cpp as roff, at build
// time.

#include <cstdio>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/help/screens.hpp"

namespace platoon::config {
namespace {

std::string upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string title_of(const Page& page) {
  if (page.name == "run") return "platoon-launcher";
  return fmt::format("{}{}", page.is_command ? "platoon-" : "", page.name);
}

int section_of(const Page& page) { return page.name == "platoonrc" ? 5 : 1; }

// Keeps ASCII as it is, so that it can be pasted into a shell, and sets `code` in bold.
std::string escape(std::string_view text) {
  std::string roff = text.starts_with('.') ? "\\&" : "";
  bool is_code = false;
  for (const char c : text) {
    switch (c) {
        // clang-format off
      case '\\': roff += "\\e"; break;
      case '-': roff += "\\-"; break;
      case '\'': roff += "\\(aq"; break;
      case '~': roff += "\\(ti"; break;
      case '`': is_code = !is_code; roff += is_code ? "\\fB" : "\\fR"; break;
      default: roff += c;
        // clang-format on
    }
  }
  return roff;
}

std::string paragraphs(std::string_view text) {
  std::string roff;
  bool starts_paragraph = true;
  bool is_table = false;
  for (const std::string& line : split(text, '\n')) {
    if (line.empty()) {
      if (is_table) roff += ".fi\n";
      starts_paragraph = true;
      is_table = false;
      continue;
    }
    if (starts_paragraph) {
      is_table = line.starts_with(' ');
      roff += fmt::format("{}{}", roff.empty() ? "" : ".PP\n", is_table ? ".nf\n" : "");
      starts_paragraph = false;
    }
    roff += escape(is_table ? line.substr(2) : line) + "\n";
  }
  return roff;
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : fmt::format(".SH {}\n{}", upper_case(title), body);
}

std::string synopsis(const Page& page) {
  return page.usage.empty() ? "" : fmt::format(".nf\n{}\n.fi\n", escape(page.usage));
}

std::string option_list(const Page& page) {
  if (page.options.empty()) return "";
  std::string roff = escape(options_preface(page)) + "\n";
  for (const Option& option : page.options) {
    roff += fmt::format(".TP\n\\fB{}\\fR", escape(flags_of(option)));
    if (!option.placeholder.empty()) roff += fmt::format(" \\fI{}\\fR", escape(option.placeholder));
    roff += fmt::format("{}\n{}{}\n", option.is_lasting() ? " *" : "", escape(option.help),
                        escape(choices_sentence(option)));
  }
  return roff;
}

std::string other_pages(const Page& page) {
  std::vector<std::string> links;
  for (const int number : {1, 5}) {
    for (const Page& other : pages()) {
      if (&other == &page || section_of(other) != number) continue;
      links.push_back(fmt::format(".BR {} ({})", escape(title_of(other)), number));
    }
  }
  return join(links, ",\n") + "\n";
}

std::string manual_page(const Page& page, std::string_view version, std::string_view date) {
  // Hyphenation would split options and paths.
  std::string roff = fmt::format(".TH {} {} {} \"Platoon {}\" \"Platoon Manual\"\n.nh\n.ad l\n",
                                 upper_case(title_of(page)), section_of(page), date, version);
  roff += section("Name", fmt::format("{} \\- {}\n", title_of(page), escape(page.summary)));
  roff += section("Synopsis", synopsis(page));
  roff += section("Examples", paragraphs(page.examples));
  roff += section("Description", paragraphs(page.note));
  roff += section("Options", option_list(page));
  for (const Section& part : page.sections) roff += section(part.title, paragraphs(part.text));
  return roff + section("See also", other_pages(page));
}

void write_page(const std::filesystem::path& root, const std::string& title, int number,
                const std::string& roff) {
  const std::filesystem::path folder = root / fmt::format("man{}", number);
  std::filesystem::create_directories(folder);
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(folder / fmt::format("{}.{}", title, number));
  file << roff << std::flush;
}

}  // namespace
}  // namespace platoon::config

int main(int argc, char** argv) {
  using namespace platoon::config;
  try {
    if (argc != 4) throw std::invalid_argument("give a folder, a version and a date");
    for (const Page& page : pages()) {
      const std::string roff = manual_page(page, argv[2], argv[3]);
      write_page(argv[1], title_of(page), section_of(page), roff);
      if (page.name == "run") write_page(argv[1], "platoon-run", 1, roff);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cannot write the manual pages: %s\n", error.what());
    return 1;
  }
}
