#pragma once

// Reads CSV as spreadsheets save it: with commas, semicolons or tabs, and fields in double quotes.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::config {

struct CsvRow {
  std::string source;  // "runs.csv:3"
  std::vector<std::string> fields;
};

// The rows of `text`, whose lines end with \n, less those in which every field is empty. The first
// row decides on the separator. White space around a field is dropped unless it is in quotes.
// Throws Error.
std::vector<CsvRow> parse_csv(std::string_view text, const std::string& file);

}  // namespace platoon::config
