/* A DLL in C that runs y = 2 * x + 1 from the model that MODEL names, and releases it all only as the process ends, as
 * a static object would. By then Windows has stopped the other threads and shut the driver down. */
#include <onnxruntime_c_api.h>
#include <pumice/pumice.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static const OrtApi* ort;
static OrtEnv* env;
static OrtSession* session;
static OrtIoBinding* binding;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static const OrtEpDevice* fastest_device(void) {
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), PUMICE_EP_NAME) == 0) return devices[i];
  }
  exit(2);
}

__declspec(dllexport) void run_model(void) {
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env));
  check(ort->RegisterExecutionProviderLibrary(env, PUMICE_EP_NAME, PumiceLibraryPath()));
  const OrtEpDevice* device = fastest_device();
  OrtSessionOptions* options = NULL;
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, 1)); /* ONNX Runtime would wait for its own threads. */
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &device, 1, NULL, NULL, 0));
  check(ort->CreateSession(env, _wgetenv(L"MODEL"), options, &session));

  static float x[] = {0, 1, 2}, y[3];
  const int64_t size = 3;
  OrtMemoryInfo* host = NULL;
  OrtValue *input = NULL, *output = NULL;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
  check(ort->CreateTensorWithDataAsOrtValue(host, x, sizeof x, &size, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(ort->CreateTensorWithDataAsOrtValue(host, y, sizeof y, &size, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &output));
  check(ort->CreateIoBinding(session, &binding));
  check(ort->BindInput(binding, "x", input)); /* It keeps a copy on the device. */
  check(ort->BindOutput(binding, "y", output));
  check(ort->RunWithBinding(session, NULL, binding));
  printf("%g %g %g\n", y[0], y[1], y[2]);

  int64_t value = 0;
  if (PumiceGetCounter("no such counter", &value) == PUMICE_INVALID_ARGUMENT) puts(PumiceLastError());
  fflush(stdout);
}

static void say(const char* text) {
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, (DWORD)strlen(text), &written, NULL);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void* reserved) {
  (void)self, (void)reserved;
  if (reason != DLL_PROCESS_DETACH || binding == NULL) return TRUE;
  OrtStatus* late_run = ort->RunWithBinding(session, NULL, binding);
  if (late_run != NULL) say(ort->GetErrorMessage(late_run));
  ort->ReleaseIoBinding(binding);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  say("\nreleased");
  return TRUE;
}
