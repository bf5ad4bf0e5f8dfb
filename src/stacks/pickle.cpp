#include "stacks/pickle.hpp"

#include <map>
#include <stdexcept>
#include <vector>

namespace platoon::stacks {
namespace {

using nlohmann::json;

constexpr std::size_t kDeepestNesting = 32;

// The opcodes are those of protocol 2, as Python's pickletools documents them.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : rest_(bytes) {}

  json run() {
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) step(opcode);
    return pop_from(stack_.size() - 1).at(0);
  }

 private:
  struct Value {
    json data;
    std::size_t depth = 0;
  };

  void step(char opcode) {
    switch (static_cast<unsigned char>(opcode)) {
      case 0x80:  // PROTO
        return void(take(1));
      case '(':
        return marks_.push_back(stack_.size());
      case 'N':
        return push(nullptr);
      case 0x88:
      case 0x89:
        return push(opcode == '\x88');
      case 'K':
        return push(number(1));
      case 'M':
        return push(number(2));
      case 'J':
        return push(static_cast<std::int32_t>(number(4)));
      case 0x8a:  // LONG1
        return push(static_cast<std::int64_t>(number(number(1))));
      case 'G':  // a float, which no count is
        take(8);
        return push(nullptr);
      case 'X':
        return push(take(number(4)));
      case ']':
      case ')':
        return push(json::array());
      case '}':
        return push(json::object());
      case 0x85:  // TUPLE1 to TUPLE3
      case 0x86:
      case 0x87:
        return gather(stack_.size() - (opcode & 0x7) + 4, /*is_new=*/true);
      case 't':
        return gather(pop_mark(), /*is_new=*/true);
      case 'e':  // APPENDS
      case 'u':  // SETITEMS
        return gather(pop_mark(), /*is_new=*/false);
      case 'q':
      case 'r':
        return remember(number(opcode == 'q' ? 1 : 4));
      case 'h':
      case 'j':
        return recall(number(opcode == 'h' ? 1 : 4));
      default:
        throw std::runtime_error("the pickle holds more than plain data");
    }
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw std::runtime_error("the pickle is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    const std::string_view bytes = take(size);
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
      value = value << 8 | static_cast<unsigned char>(*byte);
    return value;
  }

  void push(json data) { stack_.push_back({std::move(data)}); }

  std::size_t pop_mark() {
    const std::size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return mark;
  }

  json pop_from(std::size_t start) {
    if (start > stack_.size()) throw std::runtime_error("the pickle is damaged");
    json items = json::array();
    for (std::size_t i = start; i < stack_.size(); ++i) items.push_back(std::move(stack_[i].data));
    stack_.resize(start);
    return items;
  }

  // Moves the values from `start` on into a new tuple, or into the list or dictionary before them.
  void gather(std::size_t start, bool is_new) {
    std::size_t depth = 1;
    for (std::size_t i = start; i < stack_.size(); ++i)
      depth = std::max(depth, stack_[i].depth + 1);
    if (depth > kDeepestNesting) throw std::runtime_error("the pickle is nested too deeply");
    json items = pop_from(start);
    if (is_new) push(json::array());
    Value& whole = stack_.at(stack_.size() - 1);
    whole.depth = std::max(whole.depth, depth);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (whole.data.is_array()) {
        whole.data.push_back(std::move(items[i]));
      } else if (i % 2 == 1) {
        whole.data[items[i - 1].get<std::string>()] = std::move(items[i]);
      }
    }
  }

  // Only short text is kept for reuse, so that a small pickle cannot ask for much memory. The
  // containers that PyTorch shares are stack frames, which then read as null.
  void remember(std::uint64_t key) {
    const json& data = stack_.at(stack_.size() - 1).data;
    if (data.is_string()) memo_[key] = data.get<std::string>().substr(0, 256);
  }

  void recall(std::uint64_t key) { memo_.contains(key) ? push(memo_[key]) : push(nullptr); }

  std::string_view rest_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, std::string> memo_;
};

}  // namespace

json unpickle(std::string_view bytes) { return Unpickler(bytes).run(); }

}  // namespace platoon::stacks
