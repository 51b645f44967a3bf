#include "ep/ep_context.h"

#include <fmt/std.h>

#include <algorithm>
#include <fstream>

#include "base/platform.h"
#include "ep/import/import_model.h"
#include "ep/import/import_node.h"
#include "ep/ort_graph.h"
#include "ops/lowering/operator.h"
#include "ops/support.h"

namespace pumice::ep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kContents = "ep_cache_context";  // The bytes, or the name of their file.
constexpr const char* kChecksum = "notes";  // Ties the node to its file, which another model's could replace.

// The values of those two attributes.
struct Contents {
  std::string bytes_or_name;
  Digest checksum;
};

struct FileBytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::span<const std::byte> span() const { return {data.get(), size}; }
};

// `absent` if the node lacks it, or has it with another type.
template <typename T>
T attribute_or(const OrtNode* node, const char* name, OrtOpAttrType type, T absent) {
  const OrtOpAttr* attribute = nullptr;
  const Owned<OrtStatus> missing(api().Node_GetAttributeByName(node, name, &attribute));
  if (missing || !attribute || get<OrtOpAttrType>(api().OpAttr_GetType, attribute) != type) return absent;
  return std::get<T>(read_attribute(attribute, type));
}

std::string string_attribute(const OrtNode* node, const char* name) {
  return attribute_or<std::string>(node, name, ORT_OP_ATTR_STRING, "");
}

FileBytes bytes_of(const std::shared_ptr<const std::string>& text) {
  return {{text, reinterpret_cast<const std::byte*>(text->data())}, text->size()};
}

fs::path path_of(const OrtGraph* graph) { return get<const ORTCHAR_T*>(api().Graph_GetModelPath, graph); }

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

FileBytes read_beside(const fs::path& model, std::string_view name) {
  const fs::path relative(std::u8string(name.begin(), name.end()));
  if (model.empty())
    reject("the compiled model needs the file {}. Open it by its path, or set ep.context_file_path to that", relative);
  const auto refuse = [&] { reject("the compiled model names the file {}, which is outside its folder", relative); };
  if (relative.has_root_path() || name.find('\0') != std::string_view::npos || std::ranges::count(relative, "..") != 0)
    refuse();

  const fs::path folder = fs::absolute(model).parent_path();
  const fs::path file = platform::full_path(folder / relative);
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (error) reject("the compiled model needs the file {}: {}", folder / relative, error.message());
  // A link may lead only where the model's own does, as in the cache of a model hub.
  if (fs::is_symlink(file) || relative.has_parent_path()) {
    const fs::path target = fs::canonical(file);
    if (!is_inside(target, fs::canonical(folder)) && !is_inside(target, fs::weakly_canonical(model).parent_path()))
      refuse();
  }

  FileBytes bytes{platform::map_file(file, size), size};
  if (!bytes.data && size > 0) reject("{} cannot be read", folder / relative);
  return bytes;
}

Contents write_beside(const fs::path& model, size_t number, const engine::CompiledModel& compiled) {
  fs::path name = model.extension() == ".onnx" ? model.stem() : model.filename();
  name += fmt::format("_pumice_{}.bin", number);
  const fs::path path = model.parent_path() / name;
  std::ofstream file(platform::full_path(path), std::ios::binary);
  const Digest checksum = engine::write_compiled_model(compiled, [&](std::span<const std::byte> bytes) {
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  });
  file.close();
  if (!file) reject("{} cannot be written", path);
  const std::u8string text = name.u8string();
  return {{text.begin(), text.end()}, checksum};
}

Contents contents_for(const OrtGraph* graph, const engine::CompiledModel& compiled, const ContextSettings& settings,
                      size_t number) {
  if (settings.embeds) {
    std::string bytes;
    const Digest checksum = engine::write_compiled_model(compiled, [&](std::span<const std::byte> piece) {
      if (bytes.size() + piece.size() > INT32_MAX)
        reject("a compiled model of over 2 GiB cannot be embedded; set ep.context_embed_mode to 0");
      bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
    return {std::move(bytes), checksum};
  }
  fs::path model = settings.model_path;
  if (model.empty()) {
    // ORT's default.
    model = path_of(graph);
    if (model.empty())
      reject("a compiled model with a file beside it needs a path; set ep.context_file_path, or embed it");
    model.replace_filename(model.stem() += "_ctx.onnx");
  }
  return write_beside(model, number, compiled);
}

std::vector<const char*> names_of(const std::vector<const OrtValueInfo*>& values) {
  std::vector<const char*> names;
  for (const OrtValueInfo* value : values) names.push_back(get<const char*>(api().GetValueInfoName, value));
  return names;
}

void require_support(const ops::Model& model, const DeviceProfile& profile) {
  for (const ops::Node& node : model.nodes) {
    if (const auto reason = ops::reason_to_decline(node, {}, profile))
      fail(Fault::kUnsupported, "the compiled model has a {}: {}", describe(node), *reason);
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<ops::ModelPtr>(&attribute)) require_support(**body, profile);
    }
  }
}

}  // namespace

bool is_own_context(const OrtNode* node) {
  return op_of(node) == "EPContext" && domain_of(node) == ops::kMicrosoftDomain &&
         string_attribute(node, "source") == kProviderName;
}

std::set<ir::DataType> types_in(const OrtGraph* graph) {
  std::set<ir::DataType> types;
  for (const OrtNode* node : nodes_of(graph)) {
    for (const OrtValueInfo* value : ir::join(inputs_of(node), outputs_of(node))) {
      if (value != nullptr) types.insert(type_of(value));
    }
    for (const Body& body : bodies_of(node)) types.merge(types_in(body.graph));
  }
  return types;
}

std::set<std::string> initializers_for_bodies(const OrtGraph* graph,
                                              std::span<const std::vector<const OrtNode*>> partitions) {
  std::set<const OrtNode*> fused;
  for (const auto& nodes : partitions) fused.insert(nodes.begin(), nodes.end());
  std::set<std::string> names;
  for (const OrtNode* node : nodes_of(graph)) {
    if (fused.contains(node)) continue;
    for (const OrtValueInfo* value : implicit_inputs_of(node)) {
      if (is_initializer(value)) names.emplace(name_of(value));
    }
  }
  return names;
}

Owned<OrtNode> write_context(const OrtGraph* graph, const OrtNode* fused_node, const engine::CompiledModel& compiled,
                             const ContextSettings& settings, size_t number,
                             const std::set<std::string>& kept_initializers) {
  const std::string name(name_of(fused_node));
  std::vector<Owned<OrtOpAttr>> owned;
  const auto add = [&](const char* key, const void* data, size_t count, OrtOpAttrType type) {
    owned.emplace_back(get<OrtOpAttr*>(api().CreateOpAttr, key, data, static_cast<int>(count), type));
  };
  const auto add_text = [&](const char* key, std::string_view text) {
    add(key, text.data(), text.size(), ORT_OP_ATTR_STRING);
  };
  const int64_t mode = settings.embeds ? 1 : 0;
  const Contents contents = contents_for(graph, compiled, settings, number);
  add_text(kContents, contents.bytes_or_name);
  add_text(kChecksum, contents.checksum.hex());
  add("embed_mode", &mode, 1, ORT_OP_ATTR_INT);
  add_text("source", kProviderName);
  add_text("partition_name", name);
  add_text("ep_sdk_version", PUMICE_VERSION);

  // The node takes the attributes over, and sets their pointers to null.
  std::vector<OrtOpAttr*> attributes;
  for (Owned<OrtOpAttr>& attribute : owned) attributes.push_back(attribute.release());
  std::vector<const char*> inputs = names_of(inputs_of(fused_node));
  for (const std::string& kept : kept_initializers) {
    if (std::ranges::find(inputs, std::string_view(kept)) == inputs.end()) inputs.push_back(kept.c_str());
  }
  const std::vector<const char*> outputs = names_of(outputs_of(fused_node));
  return Owned<OrtNode>(get<OrtNode*>(api().GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft", name.c_str(),
                                      inputs.data(), inputs.size(), outputs.data(), outputs.size(), attributes.data(),
                                      attributes.size()));
}

LoadedContext read_context(const OrtGraph* graph, const OrtNode* fused_node, const ContextSettings& settings,
                           const std::set<std::string, std::less<>>& model_inputs, const DeviceProfile& profile) {
  const OrtNode* node = nodes_of(graph).front();
  const auto contents = std::make_shared<const std::string>(string_attribute(node, kContents));
  const bool is_embedded = attribute_or<int64_t>(node, "embed_mode", ORT_OP_ATTR_INT, 1) != 0;
  const fs::path path = path_of(graph).empty() ? settings.model_path : path_of(graph);
  const FileBytes bytes = is_embedded ? bytes_of(contents) : read_beside(path, *contents);
  auto [model, types, half_precision, shaders] = engine::read_compiled_model(bytes.span());
  if (!is_embedded && string_attribute(node, kChecksum) != engine::checksum_of_compiled_model(bytes.span()).hex())
    reject("the file {} was written for another compiled model; compile this one again", *contents);
  for (const ir::DataType type : types) {
    if (const auto reason = ops::reason_to_decline(type, profile))
      fail(Fault::kUnsupported, "{}, which the compiled model has", *reason);
  }
  require_support(model, profile);

  // The stored inputs and outputs are in the node's order. ORT may order the fused node's otherwise.
  const std::vector<const OrtValueInfo*> inputs = inputs_of(node);
  const std::vector<const OrtValueInfo*> outputs = outputs_of(node);
  const auto mismatch = [] {
    reject("the compiled model is damaged: its inputs and outputs are not those of its EPContext node");
  };
  const auto slot_of = [&](const OrtValueInfo* value, const std::vector<const OrtValueInfo*>& values) {
    if (value == nullptr) mismatch();
    return std::ranges::find(values, name_of(value), [](const OrtValueInfo* other) { return name_of(other); }) -
           values.begin();
  };
  if (inputs.size() < model.inputs.size() || outputs.size() != model.outputs.size()) mismatch();

  ImportedPartition partition{.half_precision = half_precision && settings.keeps_precision && profile.float16};
  const std::vector<const OrtValueInfo*> fused_inputs = inputs_of(fused_node);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    partition.input_slots.push_back(slot_of(inputs[i], fused_inputs));
    if (partition.input_slots.back() == fused_inputs.size() || type_of(inputs[i]) != model.inputs[i].type) mismatch();
    model.inputs[i].shape = declared_shape(tensor_info_of(inputs[i]));
    model.inputs[i].shape_is_enforced = model_inputs.contains(name_of(inputs[i]));
  }
  const std::vector<std::string> stored = std::exchange(model.outputs, {});
  for (const OrtValueInfo* output : outputs_of(fused_node)) {
    partition.output_slots.push_back(model.outputs.size());
    model.outputs.push_back(stored.at(slot_of(output, outputs)));
  }
  partition.model = std::move(model);
  return {bytes.data, std::move(partition), std::move(shaders)};
}

}  // namespace pumice::ep
