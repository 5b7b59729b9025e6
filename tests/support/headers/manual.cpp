// An application around the manual's C++ lines, which are in lines.inc. It prints what it got from glu.onnx.
#include <math.h>
#include "gpu_policy.hpp"

template <class... Given> static void call(int slot, Given... given)
{
    auto table = (void* (*const*)(Given...))OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (table[slot](given...))
        ExitProcess(9);
}

namespace Ort {
struct SessionOptions {
    OrtSessionOptions* handle;
    SessionOptions() { call(10, &handle); }
    operator OrtSessionOptions*() { return handle; }
};
struct Session {
    void* handle;
    Session(void* env, const wchar_t* file, SessionOptions& options) { call(7, env, file, options.handle, &handle); }
};
}

static void say(const char* text)
{
    DWORD size;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, lstrlenA(text), &size, nullptr);
}

extern "C" void wWinMainCRTStartup()
{
    static float x[128], *y;
    static long long shape[] = {1, 8, 16};
    const char *input = "x", *output = "y";
    void *env, *cpu, *value, *result = nullptr;
    call(3, 3, "app", &env);
#include "lines.inc"
    for (int n = 0; n < 128; n++)
        x[n] = (n * 37 % 101 - 50) / 20.0f;
    call(68, "Cpu", 0, 0, 0, &cpu);
    call(49, cpu, x, sizeof(x), shape, 3ull, 1, &value);
    call(9, session.handle, (void*)nullptr, &input, &value, 1ull, &output, 1ull, &result);
    call(51, result, &y);
    bool is_right = true;
    for (int n = 0; n < 64; n++) {
        double gap = y[n] - x[n] / (1 + exp(-(double)x[n + 64]));
        is_right &= gap * gap < 1e-8;
    }
    say(is_right ? "right on " : "wrong on "), say(way.on_directml ? "dml" : "cpu");
    TerminateProcess(GetCurrentProcess(), 0);
}
