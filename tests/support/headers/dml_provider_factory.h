#pragma once
#include "onnxruntime_c_api.h"

inline OrtStatus* OrtSessionOptionsAppendExecutionProvider_DML(OrtSessionOptions* options, int index)
{
    auto append = (OrtStatus* (*)(OrtSessionOptions*, int))in_engine("OrtSessionOptionsAppendExecutionProvider_DML");
    return append(options, index);
}
