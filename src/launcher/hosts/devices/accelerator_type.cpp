#include "launcher/hosts/devices/accelerator_type.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Words = std::vector<std::string>;

// Error correction and firmware keep up to 8% of a GPU's nominal memory.
constexpr double kLeastShare = 0.9;
constexpr double kMostShare = 1.05;

Words words_of(std::string_view text) {
  Words words(1);
  for (const char c : to_lower(text)) {
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) {
      words.back() += c;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

// Returns 80 for "80g" or "80gb", and 0 for a word that is no size.
int gigabytes(std::string_view word) {
  if (word.ends_with("gb")) word.remove_suffix(1);
  return word.ends_with('g') ? parse_number<int>(word.substr(0, word.size() - 1)).value_or(0) : 0;
}

// Whether a type may omit this word of a GPU's name, since it never tells two models apart.
bool is_filler(const std::string& word) {
  constexpr std::string_view kBrands[] = {"r", "tm", "data", "center", "geforce", "instinct"};
  return gigabytes(word) > 0 || std::count(std::begin(kBrands), std::end(kBrands), word) > 0;
}

bool starts_with(std::span<const std::string> name, const Words& type) {
  auto wanted = type.begin();
  for (const std::string& word : name) {
    if (word != *wanted && !is_filler(word)) return false;
    if (word == *wanted && ++wanted == type.end()) return true;
  }
  return false;
}

bool has_memory(const link::Gpu& gpu, const Words& name, int wanted) {
  if (gpu.memory_mib > 0) {
    const double share = static_cast<double>(gpu.memory_mib) / 1024 / wanted;
    return share >= kLeastShare && share <= kMostShare;
  }
  // The last size in the name is a MIG instance's own.
  const auto size = std::find_if(name.rbegin(), name.rend(), gigabytes);
  return size != name.rend() && gigabytes(*size) == wanted;
}

}  // namespace

bool is_of_type(const link::Gpu& gpu, std::string_view type) {
  const Words name = words_of(gpu.name);
  Words wanted = words_of(type);
  if (wanted.empty()) return true;
  if (const int size = gigabytes(wanted.back()); size > 0 && wanted.size() > 1) {
    if (!has_memory(gpu, name, size)) return false;
    wanted.pop_back();
  }
  for (std::size_t first = 0; first < name.size(); ++first) {
    if (starts_with(std::span(name).subspan(first), wanted)) return true;
  }
  return false;
}

}  // namespace platoon::launcher
