#include "config/sweep/csv.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/error.hpp"

namespace platoon::config {
namespace {

class CsvReader {
 public:
  CsvReader(std::string_view text, const std::string& file) : rest_(text), file_(file) {
    // Excel reads and writes this line to name the separator.
    if (rest_.starts_with("sep=") && rest_.find('\n') == std::string_view("sep=;").size()) {
      separator_ = take_line(rest_).back();
      ++line_;
      return;
    }
    std::string_view lines = trim(rest_);
    const std::string_view header = take_line(lines);
    const std::size_t name_end = header.starts_with('"') ? header.find('"', 1) : 0;
    const std::size_t first = header.find_first_of(",;\t", name_end);
    if (first != std::string_view::npos) separator_ = header[first];
  }

  bool at_end() const { return rest_.empty(); }

  CsvRow next_row() {
    CsvRow row{fmt::format("{}:{}", file_, line_)};
    for (bool has_more = true; has_more;) {
      row.fields.push_back(next_field(row.source));
      has_more = rest_.starts_with(separator_);
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    ++line_;
    return row;
  }

 private:
  std::string_view take_until_separator() {
    const char ends[] = {separator_, '\n'};
    const std::string_view text = rest_.substr(0, rest_.find_first_of(ends, 0, sizeof ends));
    rest_.remove_prefix(text.size());
    return trim(text);
  }

  std::string next_field(const std::string& source) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with('"')) return std::string(take_until_separator());
    std::string field;
    // A quote within quotes is written twice, so each pass starts at one.
    for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
      const std::size_t close = rest_.find('"', 1);
      if (close == std::string_view::npos) throw Error(source + ": a quote is never closed");
      field.append(is_first ? "" : "\"").append(rest_.substr(1, close - 1));
      rest_.remove_prefix(close + 1);
    }
    line_ += std::ranges::count(field, '\n');
    if (!take_until_separator().empty()) {
      throw Error(source + ": text follows a closing quote; write a quote within quotes twice");
    }
    return field;
  }

  std::string_view rest_;
  const std::string& file_;
  char separator_ = ',';
  std::ptrdiff_t line_ = 1;
};

}  // namespace

std::vector<CsvRow> parse_csv(std::string_view text, const std::string& file) {
  std::vector<CsvRow> rows;
  for (CsvReader reader(text, file); !reader.at_end();) {
    CsvRow row = reader.next_row();
    if (!std::ranges::all_of(row.fields, &std::string::empty)) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace platoon::config
