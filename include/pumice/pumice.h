/* Pumice's C API. */
#ifndef PUMICE_PUMICE_H
#define PUMICE_PUMICE_H

#if !defined(_WIN32)
#define PUMICE_API __attribute__((visibility("default")))
#elif defined(onnxruntime_ep_pumice_EXPORTS)
#define PUMICE_API __declspec(dllexport)
#else
#define PUMICE_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* For Pumice's own Python package. It may change in any release. */
PUMICE_API const char* PumiceInternal(const char* request);

#ifdef __cplusplus
}
#endif

#endif
