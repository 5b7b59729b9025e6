// As much of onnxruntime's C API as gpu_policy.hpp and the manual's lines use, by the slots in its table.
#pragma once
#include <windows.h>
#define ORT_API_VERSION 12
struct OrtStatus;
struct OrtSessionOptions;
enum GraphOptimizationLevel { ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED };
struct OrtApi {
    void* first[17];
    OrtStatus* (*DisableMemPattern)(OrtSessionOptions*);
    void* second[5];
    OrtStatus* (*SetSessionGraphOptimizationLevel)(OrtSessionOptions*, GraphOptimizationLevel);
    void* third[69];
    void (*ReleaseStatus)(OrtStatus*);
    void* fourth[36];
    OrtStatus* (*AddSessionConfigEntry)(OrtSessionOptions*, const char*, const char*);
};
struct OrtApiBase { const OrtApi* (*GetApi)(unsigned); };

inline void* in_engine(const char* name) { return (void*)GetProcAddress(LoadLibraryW(L"engine.dll"), name); }
inline const OrtApiBase* OrtGetApiBase() { return ((const OrtApiBase* (*)())in_engine("OrtGetApiBase"))(); }
