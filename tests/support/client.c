/* A native application: client.exe MODE GATE [FIRST]. Its onnxruntime is called engine.dll.
 *
 * GATE takes x[1, 8, 16], and gives one half times the Sigmoid of the other. The exit code is 7 if
 * that is wrong. The modes:
 *   plain    a warm-up on zeros, and one run
 *   software as plain, on a device of its own on WARP
 *   bound    GATE from bytes, and bound to what the model FIRST left in the GPU's memory
 *   threads  two threads with a session each
 *   crashes  one run, and then a crash of its own
 *   many     a thousand runs on small values, but for one
 *   writes   writes inside, beside and above its folder, and then waits
 *   time     prints the median microseconds of a warm run, of any model that takes such an x
 */
#define COBJMACROS
#define INITGUID
#define WIDL_C_INLINE_WRAPPERS
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
#include <d3d12.h>
#include <dxgi.h>

typedef uint64_t Word;
typedef Word (*Function)(Word, Word, Word, Word, Word, Word, Word, Word);
static Function *api, append_directml;
static Word environment, cpu, gpu;
static wchar_t *words[4];
static float x[128];
static int64_t shape[] = {1, 8, 16};
static const char *input = "x", *output = "y";

#define EIGHT(a, b, c, d, e, f, g, h, ...) (Word)(a), (Word)(b), (Word)(c), (Word)(d), (Word)(e), (Word)(f), (Word)(g), (Word)(h)
#define CALL(function, ...) function(EIGHT(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0))
#define ORT(slot, ...) check(CALL(api[slot], __VA_ARGS__))

static void say(const char *text)
{
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, strlen(text), &(DWORD){0}, NULL);
}

static void check(Word status)
{
    if (status)
        say((char *)CALL(api[2], status)), TerminateProcess(GetCurrentProcess(), 1);
}

static Function function_in(const wchar_t *library, const char *name)
{
    return (Function)GetProcAddress(LoadLibraryW(library), name);
}

static void append_warp(Word options)
{
    static const GUID DML_DEVICE = {0x6dbd6437, 0x96fd, 0x423f, {0xa9, 0x8c, 0xae, 0x5e, 0x7c, 0x2a, 0x57, 0x3f}};
    IDXGIFactory1 *factory;
    IDXGIAdapter1 *adapter;
    ID3D12Device *device;
    DXGI_ADAPTER_DESC1 about = {0};
    void *queue, *directml;
    CALL(function_in(L"dxgi.dll", "CreateDXGIFactory1"), &IID_IDXGIFactory1, &factory);
    for (int n = 0; !(about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE); n++)
        IDXGIFactory1_EnumAdapters1(factory, n, &adapter), IDXGIAdapter1_GetDesc1(adapter, &about);
    CALL(function_in(L"d3d12.dll", "D3D12CreateDevice"), adapter, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, &device);
    ID3D12Device_CreateCommandQueue(device, &(D3D12_COMMAND_QUEUE_DESC){0}, &IID_ID3D12CommandQueue, &queue);
    CALL(function_in(L"DirectML.dll", "DMLCreateDevice"), device, 0, &DML_DEVICE, &directml);
    check(CALL(function_in(L"engine.dll", "OrtSessionOptionsAppendExecutionProviderEx_DML"), options, directml, queue));
}

static Word open_session(const wchar_t *path, BOOL from_bytes)
{
    static char bytes[1 << 16];
    Word options, session;
    DWORD size;
    ORT(10, &options);
    ORT(17, options);
    ORT(130, options, "session.disable_prepacking", "1");
    if (words[1][0] == 's')
        append_warp(options);
    else
        check(CALL(append_directml, options, 0));
    if (from_bytes) {
        ReadFile(CreateFileW(path, GENERIC_READ, 1, NULL, OPEN_EXISTING, 0, NULL), bytes, sizeof(bytes), &size, NULL);
        ORT(8, environment, bytes, size, options, &session);
    } else
        ORT(7, environment, path, options, &session);
    CALL(api[100], options);
    return session;
}

static Word tensor_of(float *values)
{
    Word value;
    ORT(49, cpu, values, sizeof(x), shape, 3, 1, &value);
    return value;
}

static Word run(Word session, Word value)
{
    Word result = 0;
    ORT(9, session, 0, &input, &value, 1, &output, 1, &result);
    return result;
}

static Word run_bound(Word session, Word value, Word memory)
{
    Word binding, allocator, *results, count;
    ORT(134, session, &binding);
    ORT(136, binding, input, value);
    ORT(138, binding, output, memory);
    ORT(133, session, 0, binding);
    ORT(203, binding);
    ORT(78, &allocator);
    ORT(140, binding, allocator, &results, &count);
    return results[0];
}

static BOOL is_wrong(Word result, float sign)
{
    float *y;
    BOOL wrong = FALSE;
    ORT(51, result, &y);
    for (int n = 0; n < 64; n++) {
        double gap = y[n] - sign * x[n] / (1 + exp(-sign * x[n + 64]));
        wrong |= !(gap * gap < 1e-8);
    }
    return wrong;
}

static DWORD WINAPI work(void *session)
{
    BOOL wrong = FALSE;
    for (int n = 0; n < 200; n++)
        wrong |= is_wrong(run((Word)session, tensor_of(x)), 1);
    return wrong;
}

static void print_time(Word session)
{
    enum { RUNS = 1501 };
    static int64_t times[RUNS];
    LARGE_INTEGER before, after, second;
    Word value = tensor_of(x);
    for (int n = 0; n < RUNS; n++) {
        QueryPerformanceCounter(&before);
        CALL(api[96], run(session, value));
        QueryPerformanceCounter(&after);
        int place = n;
        for (; place && times[place - 1] > after.QuadPart - before.QuadPart; place--)
            times[place] = times[place - 1];
        times[place] = after.QuadPart - before.QuadPart;
    }
    QueryPerformanceFrequency(&second);
    say(_i64toa(times[RUNS / 2] * 1000000 / second.QuadPart, (char[32]){0}, 10));
}

void wWinMainCRTStartup(void)
{
    static float zeros[128];
    wchar_t *line = _wcsdup(GetCommandLineW()), *rest = NULL;
    for (int n = 0; n < 4; n++)
        words[n] = wcstok_s(n ? NULL : line, L" \"", &rest);
    for (int n = 0; n < 128; n++)
        x[n] = (n * 37 % 101 - 50) / 20.0f;
    HMODULE engine = LoadLibraryW(L"engine.dll");
    Function *base = (Function *)CALL(((Function)GetProcAddress(engine, (char *)1)), 0);
    append_directml = (Function)GetProcAddress(engine, "OrtSessionOptionsAppendExecutionProvider_DML");
    api = (Function *)CALL(base[0], 12);
    ORT(3, 3, "client", &environment);
    ORT(68, "Cpu", 0, 0, 0, &cpu);
    ORT(68, "DML", 0, 0, 0, &gpu);
    Word session = open_session(words[2], words[1][0] == 'b');
    DWORD wrong = FALSE, other = FALSE;
    if (!wcscmp(words[1], L"time")) {
        print_time(session);
        TerminateProcess(GetCurrentProcess(), 0);
    } else if (!wcscmp(words[1], L"threads")) {
        HANDLE thread = CreateThread(NULL, 0, work, (void *)open_session(words[2], FALSE), 0, NULL);
        wrong = work((void *)session);
        WaitForSingleObject(thread, INFINITE), GetExitCodeThread(thread, &other);
    } else if (!wcscmp(words[1], L"crashes")) {
        run(session, tensor_of(x));
        *(volatile int *)8 = 1;
    } else if (!wcscmp(words[1], L"many")) {
        static float small[128];
        for (int n = 0; n < 1000; n++) {
            for (int k = 0; k < 128; k++)
                small[k] = x[(k + n) % 128] / 100;
            CALL(api[96], run(session, tensor_of(n == 613 ? x : small)));
        }
    } else if (!wcscmp(words[1], L"writes")) {
        const wchar_t *names[] = {L"plugin.dll", L"..\\output\\frame.txt", L"..\\..\\above.txt"};
        run(session, tensor_of(x));
        for (int n = 0; n < 3; n++) {
            HANDLE file = CreateFileW(names[n], GENERIC_WRITE, 0, NULL, OPEN_ALWAYS, 0, NULL);
            WriteFile(file, "new", 3, &(DWORD){0}, NULL), CloseHandle(file);
        }
        Sleep(INFINITE);
    } else if (!wcscmp(words[1], L"bound"))
        wrong = is_wrong(run_bound(session, run_bound(open_session(words[3], FALSE), tensor_of(x), gpu), cpu), -1);
    else
        run(session, tensor_of(zeros)), wrong = is_wrong(run(session, tensor_of(x)), 1);
    CloseHandle(CreateFileW(L"log.txt", GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL));
    say(wrong || other ? "wrong\n" : "right\n");
    Sleep(200); /* --command sees its DLLs from outside. */
    TerminateProcess(GetCurrentProcess(), wrong || other ? 7 : 0);
}
