// inih is not given the file itself. It cuts lines at 200 bytes and section names at 49, ends a
// header at the first ], and takes any indented line for a continuation, where Python compares
// indents. So each line is first recast into a form that every build of inih reads alike:
//
//   [env n[01-16]]           [2]                  a header, as its position
//       NAME = long value    NAME = long|         a key, with no indent
//                             | value|            the rest of a long line, as a continuation
//
// The bars keep inih from trimming the white space at a cut.

#include "config/rc/ini.hpp"

#include <fmt/core.h>
#include <ini.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/files.hpp"
#include "config/messages.hpp"
#include "config/words.hpp"

namespace platoon::config {
namespace {

constexpr std::size_t kPieceBytes = INI_MAX_LINE - 8;  // leaves room for indent, bars and line end
constexpr std::size_t kNowhere = std::string_view::npos;

std::string_view without_comment(std::string_view line) {
  line = trim(line);
  if (line.starts_with('#') || line.starts_with(';')) return {};
  for (std::size_t at = line.find(';'); at != kNowhere; at = line.find(';', at + 1)) {
    if (trim(line.substr(at - 1, 1)).empty()) return trim(line.substr(0, at));
  }
  return line;
}

class Parser {
 public:
  Parser(const std::string& file, const Warn& warn) : file_(file), warn_(warn) {}

  std::vector<IniSection> parse(std::string_view text) && {
    recast(text);
    const int error = ini_parse_string(recast_.c_str(), on_value, this);
    if (error < 0) throw std::bad_alloc();
    if (error > 0) reject_line(pieces_.at(error - 1));
    for (IniSection& section : sections_) {
      for (IniEntry& entry : section.entries) {
        if (!holds_variables(section.name)) entry.key = to_lower(entry.key);
      }
    }
    return std::move(sections_);
  }

 private:
  // One line of what inih reads.
  struct Piece {
    enum class Kind { header, key, continuation, rest_of_line };

    Kind kind;
    int number;             // of the line that it is part of
    std::string_view line;  // that line
    int blanks = 0;         // the empty lines before it, which count inside a value
    bool is_secret = false;
  };

  void recast(std::string_view text) {
    std::size_t key_indent = kNowhere;  // none while no value is open
    int blanks = 0;
    for (int number = 1; !text.empty(); ++number) {
      const std::string_view whole = take_line(text);
      const std::string_view line = without_comment(whole);
      if (trim(whole).empty()) ++blanks;
      if (line.empty()) continue;
      const auto indent = static_cast<std::size_t>(line.data() - whole.data());
      if (indent > key_indent) {
        add_pieces({Piece::Kind::continuation, number, line, blanks});
      } else if (line.starts_with('[')) {
        add_header(number, line);
        key_indent = kNowhere;
      } else {
        add_pieces({Piece::Kind::key, number, line});
        key_indent = indent;
      }
      blanks = 0;
    }
  }

  void add_header(int number, std::string_view line) {
    const std::size_t close = line.rfind(']');
    if (close == kNowhere || close == 1) {
      reject({std::string(line), source(number)}, "is not a section header like [platoon]");
    }
    const std::string_view after = trim(line.substr(close + 1));
    if (!after.empty() && !after.starts_with('#') && !after.starts_with(';')) {
      warn_(fmt::format("{}: the text after {} is ignored; put it on a line of its own",
                        source(number), quote(line.substr(0, close + 1))));
    }
    recast_ += fmt::format("[{}]\n", sections_.size());
    pieces_.push_back({Piece::Kind::header, number, line});
    sections_.push_back({to_lower(trim(line.substr(1, close - 1))), number});
  }

  void add_pieces(Piece piece) {
    if (sections_.empty()) {
      const std::string_view key = trim(piece.line.substr(0, piece.line.find_first_of("=:")));
      reject({std::string(key), source(piece.number)},
             "comes before any section; put [platoon] above it, or # before a comment");
    }
    piece.is_secret = holds_variables(sections_.back().name);
    for (std::size_t at = 0; at < piece.line.size(); at += kPieceBytes) {
      if (piece.kind != Piece::Kind::key) recast_ += " |";
      recast_.append(piece.line.substr(at, kPieceBytes)).append("|\n");
      pieces_.push_back(piece);
      piece.kind = Piece::Kind::rest_of_line;
    }
  }

  static int on_value(void* self, const char* section, const char* key, const char* value) {
    return static_cast<Parser*>(self)->store(section, key, value) ? 1 : 0;
  }

  // Calls and pieces are in step until inih meets a bad line, and then the result is dropped.
  bool store(std::string_view section, std::string_view key, std::string_view value) {
    while (pieces_.at(next_).kind == Piece::Kind::header) ++next_;
    const Piece& piece = pieces_[next_++];
    auto& entries = sections_.at(parse_number<std::size_t>(section).value_or(0)).entries;
    value.remove_suffix(1);
    if (piece.kind == Piece::Kind::key) {
      entries.push_back({std::string(key), std::string(value), {piece.number}});
      return !key.empty();
    }
    if (entries.empty() || value.empty()) return false;
    IniEntry& entry = entries.back();
    if (piece.kind == Piece::Kind::continuation) {
      entry.value.append(piece.blanks + 1, '\n');
      entry.lines.insert(entry.lines.end(), piece.blanks + 1, piece.number);
    }
    entry.value += value.substr(1);
    return true;
  }

  [[noreturn]] void reject_line(const Piece& piece) const {
    const std::size_t key_bytes = piece.line.find_first_of("=:");
    const std::string problem =
        key_bytes != kNowhere && key_bytes >= kPieceBytes
            ? fmt::format("has a key of {} bytes or more, which is the limit", kPieceBytes)
            : "is not 'key = value'; if it continues the value above, indent it further";
    throw Error(fmt::format("{}: {} {}", source(piece.number),
                            piece.is_secret ? "this line" : quote(piece.line), problem));
  }

  std::string source(int number) const { return fmt::format("{}:{}", file_, number); }

  const std::string& file_;
  const Warn& warn_;
  std::string recast_;
  std::vector<Piece> pieces_;  // one for each line of `recast_`
  std::size_t next_ = 0;       // the piece that inih reports next
  std::vector<IniSection> sections_;
};

}  // namespace

bool holds_variables(std::string_view section) {
  return section == "env" || section.starts_with("env ") || section.starts_with("env\t");
}

std::vector<IniSection> parse_ini(std::string_view text, const std::string& file,
                                  const Warn& warn) {
  return Parser(file, warn).parse(text);
}

}  // namespace platoon::config
