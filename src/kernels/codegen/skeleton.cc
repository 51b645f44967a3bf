#include "kernels/codegen/skeleton.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/error.h"

namespace pumice::kernels {
namespace {

constexpr std::string_view kInclude = "#include \"";
constexpr std::string_view kParameter = "#pragma parameter ";
constexpr std::array<std::string_view, 5> kTypeNames{"bool", "int", "size", "address", "text"};  // As in MacroType.

template <typename... Args>
[[noreturn]] void breach(std::string_view place, fmt::format_string<Args...> message, Args&&... args) {
  fail(Fault::kInternal, "internal error in Pumice: {}: {}", place, fmt::format(message, std::forward<Args>(args)...));
}

// Removes the text up to the next `end`, and that too, and returns the text.
std::string_view take_until(std::string_view& rest, std::string_view end) {
  const std::string_view taken = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(taken.size() + end.size(), rest.size()));
  return taken;
}

// The preprocessor skips the #line directives of a branch that it does not take, so the count is set again after one.
bool ends_a_branch(std::string_view line) { return line.starts_with("#el") || line.starts_with("#endif"); }

std::string with_holes_filled(std::string_view line, const std::string& place, const Holes& holes,
                              std::set<std::string_view>& used) {
  const std::string indent(line.find_first_not_of(' '), ' ');
  std::string text;
  while (text += take_until(line, "${"), !line.empty()) {
    const std::string_view name = take_until(line, "}");
    const auto hole = holes.find(name);
    if (hole == holes.end()) breach(place, "nothing fills the hole '{}'", name);
    used.insert(hole->first);
    for (const char character : hole->second) {
      text += character;
      if (character == '\n') text += indent;
    }
  }
  return text;
}

}  // namespace

std::string Skeletons::expand(std::string_view path, const Holes& holes) {
  std::string text;
  std::set<std::string_view> used;
  append_file(text, path, holes, used);
  for (const auto& [name, code] : holes) {
    if (!used.contains(name)) breach(path, "it has no hole '{}'", name);
  }
  return text;
}

void Skeletons::append_file(std::string& text, std::string_view path, const Holes& holes,
                            std::set<std::string_view>& used) {
  included_.emplace(path);
  bool has_lost_count = true;
  int number = 0;
  for (std::string_view rest = read_(path); !rest.empty();) {
    std::string_view line = take_until(rest, "\n");
    ++number;
    const auto place = [&] { return fmt::format("{}:{}", path, number); };
    if (has_lost_count) text += fmt::format("#line {} \"{}\"\n", number, path);
    has_lost_count = ends_a_branch(line);

    if (line.starts_with(kInclude)) {
      line.remove_prefix(kInclude.size());
      if (const std::string_view other = take_until(line, "\""); !included_.contains(other))
        append_file(text, other, holes, used);
      has_lost_count = true;
    } else if (line.starts_with(kParameter)) {
      line.remove_prefix(kParameter.size());
      declare(take_until(line, "//"), place());
    } else if (line.find("${") == std::string_view::npos) {
      text += line;
    } else {
      const std::string filled = with_holes_filled(line, place(), holes, used);
      has_lost_count = filled.find('\n') != std::string::npos;
      if (has_lost_count) text += fmt::format("#line 1 \"{}: generated\"\n", place());
      text += filled;
    }
    text += '\n';
  }
}

void Skeletons::declare(std::string_view words, const std::string& place) {
  std::string spaced(words);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream stream(spaced);
  std::string word;
  stream >> word;
  const bool is_optional = word == "optional";
  if (is_optional) stream >> word;
  const auto type = std::ranges::find(kTypeNames, word) - kTypeNames.begin();
  if (type == std::ssize(kTypeNames)) breach(place, "'{}' is no type of a parameter", word);
  while (stream >> word) parameters_[word] = {static_cast<MacroType>(type), is_optional, place};
}

void Skeletons::check(const std::map<std::string_view, MacroType>& macros) const {
  const auto name_of = [](MacroType type) { return kTypeNames.at(static_cast<size_t>(type)); };
  for (const auto& [name, declared] : parameters_) {
    const auto macro = macros.find(name);
    if (macro == macros.end() && !declared.is_optional) breach(declared.place, "nothing defines {}", name);
    if (macro != macros.end() && macro->second != declared.type)
      breach(declared.place, "{} is declared {}, but defined as {}", name, name_of(declared.type),
             name_of(macro->second));
  }
  for (const auto& [name, type] : macros) {
    if (!parameters_.contains(name)) breach(name, "no skeleton of the shader has this parameter");
  }
}

}  // namespace pumice::kernels
