#pragma once

// Lays a page of help out for a terminal. share/man/write_manual.cpp uses the last three functions
// too.

#include <string>
#include <string_view>

#include "config/help/pages.hpp"

namespace platoon::config {

// What --help prints for the page `name`, which must exist. It fits 24 lines of 80 columns.
std::string short_help(std::string_view name);

// All of a page, in 80 columns.
std::string full_help(const Page& page);

// "-n, --per-host" or "--[no-]cpu".
std::string flags_of(const Option& option);

// The sentences above a page's list of options.
std::string options_preface(const Page& page);

// A sentence that lists the values of `option`, or nothing if its help names them all.
std::string choices_sentence(const Option& option);

}  // namespace platoon::config
