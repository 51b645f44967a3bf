// The two entry points that ORT looks for. src/api has the library's other symbols.
#include <memory>
#include <string_view>

#include "base/error.h"
#include "ep/factory.h"
#include "ep/ort.h"

#ifdef _WIN32
#define PUMICE_EXPORT extern "C" __declspec(dllexport)
#else
#define PUMICE_EXPORT extern "C" __attribute__((visibility("default")))
#endif

using namespace pumice;

PUMICE_EXPORT OrtStatus* CreateEpFactories(const char* registered_name, const OrtApiBase* base, const OrtLogger* logger,
                                           OrtEpFactory** factories, size_t capacity, size_t* count) noexcept {
  if (!ep::connect(*base)) return base->GetApi(1)->CreateStatus(ORT_FAIL, "Pumice needs ONNX Runtime 1.24 or later");
  return ep::catch_to_status([&] {
    ensure(capacity > 0, "ONNX Runtime has room for a factory");
    factories[0] = std::make_unique<ep::Factory>(*logger, registered_name != nullptr ? registered_name : "").release();
    *count = 1;
  });
}

PUMICE_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete &ep::entered<ep::Factory>(factory);
  return nullptr;
}
