#pragma once

// A hash of all of a file's content: XXH3's, of 128 bits. It tells versions apart, and is no
// protection against forgery.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace platoon::link {

class ContentHash {
 public:
  ContentHash();

  void add(std::string_view bytes);
  std::string hex() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

using TakeBytes = std::function<void(std::string_view)>;

// These throw std::system_error.
void read_in_pieces(const std::string& path, const TakeBytes& take);
std::string hash_of_file(const std::string& path);

// Empty if the file cannot be read.
std::string hash_or_empty(const std::string& path);

}  // namespace platoon::link
