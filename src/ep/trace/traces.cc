#include "ep/trace/traces.h"

#include <map>
#include <mutex>

#include "base/error.h"

namespace pumice::ep {
namespace {

std::mutex mutex;
std::map<std::string, std::weak_ptr<runtime::Journal>> journals;

}  // namespace

std::shared_ptr<runtime::Journal> start_journal(const std::string& name) {
  auto journal = std::make_shared<runtime::Journal>();
  journal->set_detail(runtime::Journal::Detail::kPrograms);
  const std::scoped_lock lock(mutex);
  std::erase_if(journals, [](const auto& entry) { return entry.second.expired(); });
  journals[name] = journal;
  return journal;
}

std::shared_ptr<runtime::Journal> find_journal(const std::string& name) {
  const std::scoped_lock lock(mutex);
  const auto found = journals.find(name);
  if (auto journal = found != journals.end() ? found->second.lock() : nullptr) return journal;
  reject("no open session on Pumice keeps this journal");
}

}  // namespace pumice::ep
