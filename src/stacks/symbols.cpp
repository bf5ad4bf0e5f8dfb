#include "stacks/symbols.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <gelf.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <span>

namespace platoon::stacks {
namespace {

template <class T>
using Malloced = std::unique_ptr<T, decltype([](T* memory) { std::free(memory); })>;

// "c10d::Work::wait", with neither parameters nor template arguments, which can fill a screen.
std::string plain_name(const char* symbol) {
  const Malloced<char> demangled(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr));
  if (!demangled || !std::string_view(symbol).starts_with("_Z")) return symbol;
  std::string name;
  int depth = 0;
  for (const char c : std::string_view(demangled.get())) {
    const bool is_operator = name.ends_with("operator");
    if ((c == '<' && !is_operator) || c == '(' || c == '[' || c == '{') ++depth;
    if (depth == 0) name += c;
    if (depth > 0 && (c == '>' || c == ')' || c == ']' || c == '}')) --depth;
  }
  for (const std::string_view ending : {" ", " const", " "}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  // A template's name follows its return type, and an anonymous namespace has left its colons.
  if (name.find("operator") == std::string::npos) name.erase(0, name.rfind(' ') + 1);
  for (std::size_t at = 0; (at = name.find("::::")) != std::string::npos;) name.erase(at, 2);
  return name.starts_with("::") ? name.substr(2) : name;
}

// libdw's own search takes 20 times as long, which counts with the 500,000 symbols of PyTorch.
std::string function_at(Elf* elf, GElf_Addr address) {
  for (Elf_Scn* section = nullptr; (section = ::elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* header = ::elf64_getshdr(section);
    if (header == nullptr || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM))
      continue;
    const Elf_Data* data = ::elf_getdata(section, nullptr);
    if (data == nullptr) continue;
    for (const Elf64_Sym& symbol :
         std::span(static_cast<const Elf64_Sym*>(data->d_buf), data->d_size / sizeof(Elf64_Sym))) {
      if (address - symbol.st_value >= symbol.st_size || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
        continue;
      const char* name = ::elf_strptr(elf, header->sh_link, symbol.st_name);
      return name == nullptr ? "" : plain_name(name);
    }
  }
  return "";
}

bool is_system_path(std::string_view path) {
  return (path.starts_with("/usr/") && !path.starts_with("/usr/local/bin/") &&
          !path.starts_with("/usr/src/")) ||
         path.starts_with("/bin/") || path.starts_with("/sbin/");
}

Dwarf_Word number_in(Dwarf_Die* die, int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  ::dwarf_formudata(::dwarf_attr(die, name, &attribute), &number);
  return number;
}

// `outermost` names the function that holds the address.
link::Frames frames_in_unit(Dwarf_Die* unit, Dwarf_Addr address, const link::Frame& outermost) {
  Dwarf_Line* line = ::dwarf_getsrc_die(unit, address);
  const char* file = ::dwarf_linesrc(line, nullptr, nullptr);
  int number = 0;
  ::dwarf_lineno(line, &number);
  link::Frames frames;
  const auto add = [&](const char* function) {
    if (file == nullptr || function == nullptr) return;
    frames.push_back({function, file, number, true, !is_system_path(file)});
  };
  Dwarf_Files* files = nullptr;
  ::dwarf_getsrcfiles(unit, &files, nullptr);
  // Unlike dwarf_getscopes, dwarf_getscopes_die lists the places where functions were inlined.
  Dwarf_Die* found = nullptr;
  int count = ::dwarf_getscopes(unit, address, &found);
  const Malloced<Dwarf_Die> innermost(count > 0 ? found : nullptr);
  count = innermost ? ::dwarf_getscopes_die(innermost.get(), &found) : 0;
  const Malloced<Dwarf_Die> scopes(count > 0 ? found : nullptr);
  for (Dwarf_Die& scope : std::span(scopes.get(), std::max(count, 0))) {
    if (::dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    add(::dwarf_diename(&scope));
    file = ::dwarf_filesrc(files, number_in(&scope, DW_AT_call_file), nullptr, nullptr);
    number = static_cast<int>(number_in(&scope, DW_AT_call_line));
  }
  add(outermost.function.c_str());
  return frames.empty() ? link::Frames{outermost} : frames;
}

link::Frames look_up(Dwfl_Module* module, Dwarf_Addr address, const std::string& program) {
  const std::string path = path_of(module);
  link::Frame frame{.file = path, .is_native = true};
  Dwarf_Addr bias = 0;
  if (Elf* elf = ::dwfl_module_getelf(module, &bias))
    frame.function = function_at(elf, address - bias);
  const bool is_library = path.starts_with('[') || path.find("/lib/") != std::string::npos ||
                          path.find("/lib64/") != std::string::npos;
  if (is_system_path(path) || (path != program && is_library)) return {frame};
  frame.is_own = !frame.function.empty() && frame.function != "_start";
  for (Dwarf_Die* unit = nullptr; (unit = ::dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (::dwarf_haspc(unit, address - bias) > 0) return frames_in_unit(unit, address - bias, frame);
  }
  return {frame};
}

}  // namespace

std::string path_of(Dwfl_Module* module) {
  return ::dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
}

link::Frames frames_at(Dwfl_Module* module, Dwarf_Addr address, const std::string& program) {
  // The workers mostly run the same code, and stand at the same places in it.
  static std::mutex mutex;
  static std::map<std::pair<std::string, Dwarf_Addr>, link::Frames> known;
  Dwarf_Addr start = 0;
  ::dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  const std::pair place(path_of(module), address - start);
  std::unique_lock lock(mutex);
  if (const auto found = known.find(place); found != known.end()) return found->second;
  lock.unlock();
  link::Frames frames = look_up(module, address, program);
  lock.lock();
  return known[place] = std::move(frames);
}

}  // namespace platoon::stacks
