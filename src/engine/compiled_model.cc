#include "engine/compiled_model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/overloaded.h"
#include "base/parallel.h"

namespace pumice::engine {
namespace {

using Json = nlohmann::json;
using Bytes = std::span<const std::byte>;

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic{'P', 'U', 'M', 'I', 'C', 'E', '\r', '\n'};
constexpr uint64_t kVersion = 1;
constexpr int64_t kAlignment = 64;
constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr int kMostNestedBodies = 64;
constexpr size_t kMostAxes = 32;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kVersion;
  uint64_t manifest_bytes = 0;
  uint64_t data_bytes = 0;
  Digest checksum;  // Of the manifest.
};

int64_t data_offset(uint64_t manifest_bytes) {
  return round_up(static_cast<int64_t>(sizeof(Header) + manifest_bytes), kAlignment);
}

// In pieces, so that all cores can share a large weight.
std::string checksum_of(Bytes bytes) {
  std::vector<Digest> pieces(ceil_div(std::ssize(bytes), kPieceBytes));
  parallel_for(pieces.size(), [&](size_t i) {
    pieces[i] = Digest::of(bytes.subspan(i * kPieceBytes, std::min(kPieceBytes, bytes.size() - i * kPieceBytes)));
  });
  return Digest::of(std::as_bytes(std::span(pieces))).hex();
}

// ONNX's strings are any bytes, and JSON's are Unicode. So each byte is stored as the character of that number.
std::string escaped(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  return text;
}

std::string unescaped(const Json& json) {
  const auto& text = json.get_ref<const std::string&>();
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<unsigned char>(text[i]);
    if (lead > 0xc3) reject("a name has a character above 255");
    bytes += lead < 0x80 ? text[i] : static_cast<char>(lead << 6 | (text[++i] & 0x3f));
  }
  return bytes;
}

// JSON has no infinity and no NaN.
uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
float float_of(const Json& bits) { return std::bit_cast<float>(bits.get<uint32_t>()); }

constexpr std::array<std::pair<const char*, bool ir::Use::*>, 10> kUses{{
    {"operand", &ir::Use::operand},
    {"output", &ir::Use::output},
    {"compared", &ir::Use::compared},
    {"whole", &ir::Use::whole},
    {"angle", &ir::Use::angle},
    {"unseen", &ir::Use::unseen},
    {"centred", &ir::Use::centred},
    {"exponent", &ir::Use::exponent},
    {"logarithm", &ir::Use::logarithm},
    {"divisor", &ir::Use::divisor},
}};

Json each(const auto& values, const auto& convert) {
  Json list = Json::array();
  for (const auto& value : values) list.push_back(convert(value));
  return list;
}

Json each_entry(const auto& entries, const auto& convert) {
  Json object = Json::object();
  for (const auto& [name, value] : entries) object[escaped(name)] = convert(value);
  return object;
}

template <typename Convert>
auto list_of(const Json& json, const Convert& convert) {
  std::vector<std::invoke_result_t<Convert, const Json&>> values;
  for (const Json& element : json.get_ref<const Json::array_t&>()) values.push_back(convert(element));
  return values;
}

void for_each_entry(const Json& json, const auto& visit) {
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) visit(unescaped(name), value);
}

class Writer {
 public:
  explicit Writer(const CompiledModel& compiled) {
    Json manifest{{"graph", graph(compiled.model)}, {"types", each(compiled.types, ir::to_onnx_type)}};
    manifest["precision"] = compiled.half_precision ? "fp16" : "fp32";
    manifest["shaders"] = each(compiled.shaders, [&](const auto& entry) {
      const auto& [key, shader] = entry;
      return Json{{"key", {key.high, key.low}},
                  {"spirv", block(std::as_bytes(std::span(shader.spirv)))},
                  {"driver_cache", block(shader.driver_cache)}};
    });
    manifest_ = manifest.dump();
  }

  Digest write(const std::function<void(Bytes)>& sink) const {
    const Header header{.manifest_bytes = manifest_.size(),
                        .data_bytes = static_cast<uint64_t>(data_bytes_),
                        .checksum = Digest::of(manifest_)};
    int64_t written = 0;
    const auto put = [&](Bytes bytes) {
      sink(bytes);
      written += std::ssize(bytes);
    };
    const std::array<std::byte, kAlignment> zeros{};
    const auto pad = [&] { put(Bytes(zeros).first(round_up(written, kAlignment) - written)); };
    put(std::as_bytes(std::span(&header, 1)));
    put(std::as_bytes(std::span(manifest_)));
    pad();
    for (const Bytes bytes : blocks_) {
      put(bytes);
      pad();
    }
    return header.checksum;
  }

 private:
  Json block(Bytes bytes) {
    Json json{{"offset", data_bytes_}, {"bytes", bytes.size()}, {"checksum", checksum_of(bytes)}};
    blocks_.push_back(bytes);
    data_bytes_ += round_up(std::ssize(bytes), kAlignment);
    return json;
  }

  Json tensor(const ops::ConstantPtr& constant) {
    return {{"type", to_onnx_type(constant->type())}, {"shape", constant->shape()}, {"data", block(constant->bytes())}};
  }

  static Json shape(const std::vector<ops::DeclaredAxis>& axes) {
    return each(axes, [](const ops::DeclaredAxis& axis) {
      return std::visit(Overloaded{[](int64_t size) { return Json(size); },
                                   [](const std::string& name) { return Json(escaped(name)); }},
                        axis);
    });
  }

  Json attribute(const ops::Attribute& attribute) {
    const auto tagged = [](const char* kind, Json value) { return Json::array({kind, std::move(value)}); };
    return std::visit(
        Overloaded{[&](int64_t value) { return tagged("int", value); },
                   [&](float value) { return tagged("float", bits_of(value)); },
                   [&](const std::string& value) { return tagged("string", escaped(value)); },
                   [&](const std::vector<int64_t>& values) { return tagged("ints", values); },
                   [&](const std::vector<float>& values) { return tagged("floats", each(values, bits_of)); },
                   [&](const std::vector<std::string>& values) { return tagged("strings", each(values, escaped)); },
                   [&](const ops::ConstantPtr& value) { return tagged("tensor", tensor(value)); },
                   [&](const ops::ModelPtr& value) { return tagged("graph", graph(*value)); }},
        attribute);
  }

  Json node(const ops::Node& node) {
    return {{"name", escaped(node.name)},
            {"domain", escaped(node.domain)},
            {"op", escaped(node.op)},
            {"version", node.version},
            {"inputs", each(node.inputs, escaped)},
            {"outputs", each(node.outputs, escaped)},
            {"attributes", each_entry(node.attributes, [&](const ops::Attribute& value) { return attribute(value); })}};
  }

  Json graph(const ops::Model& model) {
    const auto input = [](const ops::Input& each) {
      return Json{{"name", escaped(each.name)}, {"type", to_onnx_type(each.type)}};
    };
    const auto uses = [](const ir::Use& use) {
      Json names = Json::array();
      for (const auto& [name, member] : kUses) {
        if (use.*member) names.push_back(name);
      }
      return names;
    };
    return {{"inputs", each(model.inputs, input)},
            {"constants", each_entry(model.constants, [&](const ops::ConstantPtr& value) { return tensor(value); })},
            {"nodes", each(model.nodes, [&](const ops::Node& value) { return node(value); })},
            {"outputs", each(model.outputs, escaped)},
            {"later_uses", each_entry(model.later_uses, uses)},
            {"shapes_after_ifs", each_entry(model.shapes_after_ifs, shape)}};
  }

  std::string manifest_;
  std::vector<Bytes> blocks_;
  int64_t data_bytes_ = 0;
};

class Reader {
 public:
  explicit Reader(Bytes data) : data_(data), unread_(data.size()) {}

  CompiledModel read(const Json& manifest) {
    CompiledModel compiled{graph(manifest.at("graph"), 0)};
    compiled.half_precision = manifest.at("precision") == "fp16";
    for (const ir::DataType each : list_of(manifest.at("types"), type)) compiled.types.insert(each);
    for (const Json& entry : manifest.at("shaders").get_ref<const Json::array_t&>()) {
      const Bytes spirv = block(entry.at("spirv"));
      const Bytes driver_cache = block(entry.at("driver_cache"));
      if (spirv.empty() || spirv.size() % sizeof(uint32_t) != 0) reject("a shader is not whole words");
      runtime::CompiledShader& shader = compiled.shaders[{entry.at("key").at(0), entry.at("key").at(1)}];
      shader = {std::vector<uint32_t>(spirv.size() / sizeof(uint32_t)), {driver_cache.begin(), driver_cache.end()}};
      std::memcpy(shader.spirv.data(), spirv.data(), spirv.size());
    }
    return compiled;
  }

 private:
  static int64_t integer(const Json& json) {
    if (!json.is_number_integer()) reject("a number is not whole");
    return json.get<int64_t>();
  }

  static ir::DataType type(const Json& number) {
    const auto known = ir::from_onnx_type(integer(number));
    if (!known) reject("{} is no type", integer(number));
    return *known;
  }

  // The blocks together are no larger than the data, so a small file cannot ask for much memory or time.
  Bytes block(const Json& json) {
    const auto offset = static_cast<uint64_t>(integer(json.at("offset")));
    const auto size = static_cast<uint64_t>(integer(json.at("bytes")));
    if (size > unread_ || offset > data_.size() - size || offset % kAlignment != 0)
      reject("a block lies outside its data");
    unread_ -= size;
    const Bytes bytes = data_.subspan(offset, size);
    if (json.at("checksum") != checksum_of(bytes)) reject("a block fails its checksum");
    return bytes;
  }

  ops::ConstantPtr tensor(const Json& json, ir::Constant::Bytes how) {
    const ir::DataType element = type(json.at("type"));
    const std::vector<int64_t> shape = list_of(json.at("shape"), integer);
    const Bytes bytes = block(json.at("data"));
    double count = 1;
    for (const int64_t size : shape) count *= size < 0 ? 0x1p64 : static_cast<double>(std::max<int64_t>(size, 1));
    if (shape.size() > kMostAxes || count > 0x1p48 || byte_count(element, shape) != std::ssize(bytes))
      reject("a tensor's shape does not match its bytes");
    return std::make_shared<const ir::Constant>(element, shape, bytes, how);
  }

  static std::vector<ops::DeclaredAxis> shape(const Json& json) {
    return list_of(
        json, [](const Json& axis) { return axis.is_string() ? ops::DeclaredAxis(unescaped(axis)) : integer(axis); });
  }

  ops::Attribute attribute(const Json& tagged, int depth) {
    const auto& kind = tagged.at(0).get_ref<const std::string&>();
    const Json& value = tagged.at(1);
    if (kind == "int") return integer(value);
    if (kind == "float") return float_of(value);
    if (kind == "string") return unescaped(value);
    if (kind == "ints") return list_of(value, integer);
    if (kind == "floats") return list_of(value, float_of);
    if (kind == "strings") return list_of(value, unescaped);
    if (kind == "tensor") return tensor(value, ir::Constant::Bytes::kCopy);
    if (kind != "graph") reject("an attribute is of no known kind");
    return std::make_shared<const ops::Model>(graph(value, depth + 1));
  }

  std::string defined(const std::string& name) {
    if (!name.empty() && !names_.insert(name).second) reject("'{}' is defined twice", name);
    return name;
  }

  std::string used(const Json& json) const {
    std::string name = unescaped(json);
    if (!name.empty() && !names_.contains(name)) reject("'{}' is used before it is defined", name);
    return name;
  }

  ops::Node node(const Json& json, int depth) {
    ops::Node node{.name = unescaped(json.at("name")),
                   .domain = unescaped(json.at("domain")),
                   .op = unescaped(json.at("op")),
                   .version = static_cast<int>(std::clamp<int64_t>(integer(json.at("version")), 0, INT32_MAX)),
                   .inputs = list_of(json.at("inputs"), [&](const Json& name) { return used(name); })};
    for_each_entry(json.at("attributes"), [&](const std::string& name, const Json& value) {
      node.attributes[name] = attribute(value, depth);
    });
    node.outputs = list_of(json.at("outputs"), [&](const Json& name) { return defined(unescaped(name)); });
    return node;
  }

  ops::Model graph(const Json& json, int depth) {
    if (depth > kMostNestedBodies) reject("its branches nest more than {} deep", kMostNestedBodies);
    ops::Model model;
    model.inputs = list_of(json.at("inputs"), [&](const Json& input) {
      return ops::Input{defined(unescaped(input.at("name"))), type(input.at("type"))};
    });
    for_each_entry(json.at("constants"), [&](const std::string& name, const Json& value) {
      model.constants[defined(name)] = tensor(value, ir::Constant::Bytes::kBorrow);
    });
    model.nodes = list_of(json.at("nodes"), [&](const Json& value) { return node(value, depth); });
    model.outputs = list_of(json.at("outputs"), [&](const Json& name) { return used(name); });
    for_each_entry(json.at("later_uses"), [&](const std::string& name, const Json& names) {
      const std::vector<std::string> listed = list_of(names, unescaped);
      for (const auto& [use, member] : kUses) model.later_uses[name].*member = std::ranges::count(listed, use) != 0;
    });
    for_each_entry(json.at("shapes_after_ifs"),
                   [&](const std::string& name, const Json& axes) { model.shapes_after_ifs[name] = shape(axes); });
    return model;
  }

  Bytes data_;
  uint64_t unread_;
  std::unordered_set<std::string> names_;
};

CompiledModel read_version_1(const Header& header, Bytes file) {
  if (header.manifest_bytes > file.size() || header.data_bytes > file.size() ||
      data_offset(header.manifest_bytes) + header.data_bytes != file.size())
    reject("it has {} bytes, which is not what its header says", file.size());
  const Bytes manifest = file.subspan(sizeof(Header), header.manifest_bytes);
  if (Digest::of(manifest) != header.checksum) reject("its manifest fails its checksum");
  const auto* text = reinterpret_cast<const char*>(manifest.data());
  return Reader(file.last(header.data_bytes)).read(Json::parse(text, text + manifest.size()));
}

}  // namespace

Digest write_compiled_model(const CompiledModel& compiled, const std::function<void(Bytes)>& sink) {
  return Writer(compiled).write(sink);
}

// The manifest has the blocks' checksums, so its own stands for the whole.
Digest checksum_of_compiled_model(Bytes file) {
  Header header;
  std::memcpy(&header, file.data(), sizeof(Header));
  return header.checksum;
}

CompiledModel read_compiled_model(Bytes file) {
  Header header{.magic = {}};
  if (file.size() >= sizeof(Header)) std::memcpy(&header, file.data(), sizeof(Header));
  if (header.magic != kMagic) reject("the compiled model is damaged: it does not start as one of Pumice's does");
  if (header.version > kVersion) {
    fail(Fault::kUnsupported,
         "the compiled model has format version {}, and this Pumice reads up to {}. Update Pumice, or compile it again",
         header.version, kVersion);
  }
  try {
    if (header.version == 0) reject("it has no format version");
    return read_version_1(header, file);
  } catch (const Error& error) {
    reject("the compiled model is damaged: {}", error.what());
  } catch (const Json::exception& error) {
    reject("the compiled model is damaged: its manifest is malformed ({:.200})", error.what());
  }
}

}  // namespace pumice::engine
