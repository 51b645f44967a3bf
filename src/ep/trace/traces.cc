#include "ep/trace/traces.h"

#include <map>
#include <mutex>

#include "base/error.h"

namespace pumice::ep {
namespace {

std::mutex mutex;
std::map<std::string, std::weak_ptr<engine::Trace>> traces;

}  // namespace

std::shared_ptr<engine::Trace> start_trace(const std::string& name, const DeviceProfile& device) {
  auto trace = std::make_shared<engine::Trace>(device);
  trace->set_options(engine::Trace::Options());
  const std::scoped_lock lock(mutex);
  std::erase_if(traces, [](const auto& entry) { return entry.second.expired(); });
  traces[name] = trace;
  return trace;
}

std::shared_ptr<engine::Trace> find_trace(const std::string& name) {
  const std::scoped_lock lock(mutex);
  const auto found = traces.find(name);
  if (auto trace = found != traces.end() ? found->second.lock() : nullptr) return trace;
  reject("no open session on Pumice keeps this trace");
}

}  // namespace pumice::ep
