// Sets up a session in the way that the kit has found right on this machine, or else for the CPU.
#pragma once
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include <dxgi.h>
#include <dml_provider_factory.h>
#include <onnxruntime_c_api.h>

namespace gpu_policy {

enum { LONGEST = 2048, MILLISECONDS = 1800000 };

struct Way {
    wchar_t file[LONGEST];  // the model to load
    bool on_directml;
};

namespace detail {

// Adds the GPUs in the order of this process, since Windows may order them otherwise for another.
inline void add_gpus(wchar_t* line)
{
    using Create = HRESULT(WINAPI*)(REFIID, void**);
    HMODULE dxgi = LoadLibraryExW(L"dxgi.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
    Create create = dxgi ? (Create)(void*)GetProcAddress(dxgi, "CreateDXGIFactory1") : nullptr;
    IDXGIFactory1* factory = nullptr;
    IDXGIAdapter* adapter;
    if (!create || FAILED(create(__uuidof(IDXGIFactory1), (void**)&factory)))
        return;
    lstrcatW(line, L" --gpus=");
    for (UINT n = 0; n < 16 && SUCCEEDED(factory->EnumAdapters(n, &adapter)); n++) {
        DXGI_ADAPTER_DESC about = {};
        wchar_t digits[16];
        adapter->GetDesc(&about), adapter->Release();
        _ultow_s(about.VendorId, digits, 16, 16), lstrcatW(lstrcatW(line, digits), L":");
        _ultow_s(about.DeviceId, digits, 16, 16), lstrcatW(lstrcatW(line, digits), L",");
    }
    factory->Release();
}

// Returns whether the kit ended well. `said` has room for LONGEST bytes, and is all zeros.
inline bool ask(const wchar_t* kit, const wchar_t* model, char* said)
{
    wchar_t *python = (wchar_t*)calloc(4 * LONGEST, sizeof(wchar_t)), *folder = python + LONGEST, *line = folder + LONGEST;
    SECURITY_ATTRIBUTES inherited = {sizeof(inherited), nullptr, TRUE};
    STARTUPINFOW start = {sizeof(start)};
    PROCESS_INFORMATION child;
    HANDLE reader;
    DWORD code = 1, size = 0;
    if (python && GetFullPathNameW(kit, LONGEST - 64, python, nullptr) && *python
        && CreatePipe(&reader, &start.hStdOutput, &inherited, 1 << 16)) {
        lstrcatW(lstrcpyW(folder, python), L"\\..");
        lstrcatW(python, L"\\dmlbisect-kit\\python\\python.exe");
        lstrcpyW(line, L"python -m dmlbisect._kit.ask \"");
        GetFullPathNameW(model, LONGEST, line + lstrlenW(line), nullptr);
        add_gpus(lstrcatW(line, L"\""));
        start.dwFlags = STARTF_USESTDHANDLES;
        if (CreateProcessW(python, line, nullptr, nullptr, TRUE, CREATE_NO_WINDOW, nullptr, folder, &start, &child)) {
            if (WaitForSingleObject(child.hProcess, MILLISECONDS) == WAIT_OBJECT_0)
                GetExitCodeProcess(child.hProcess, &code);
            else
                TerminateProcess(child.hProcess, 1);
            CloseHandle(child.hProcess), CloseHandle(child.hThread);
        }
        if (!code && PeekNamedPipe(reader, nullptr, 0, nullptr, &size, nullptr) && size && size < LONGEST)
            ReadFile(reader, said, size, &size, nullptr);
        CloseHandle(reader), CloseHandle(start.hStdOutput);
    }
    free(python);
    return !code;
}

inline bool succeeded(const OrtApi* api, OrtStatus* status)
{
    if (status)
        api->ReleaseStatus(status);
    return !status;
}

inline GraphOptimizationLevel level_named(const char* name)
{
    return !strcmp(name, "ORT_ENABLE_EXTENDED") ? ORT_ENABLE_EXTENDED
        : !strcmp(name, "ORT_ENABLE_BASIC") ? ORT_ENABLE_BASIC : ORT_DISABLE_ALL;
}

}  // namespace detail

// Adds the provider and its settings to `options`, which have none yet. The first call runs the check.
inline Way apply(const wchar_t* kit, const wchar_t* model, OrtSessionOptions* options)
{
    const OrtApi* api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    char said[LONGEST] = {}, *lines = nullptr, *fields = nullptr;
    Way way = {};
    bool is_sound = detail::ask(kit, model, said);
    for (char* line = strtok_s(said, "\n", &lines); is_sound && line; line = strtok_s(nullptr, "\n", &lines)) {
        const char *name = strtok_s(line, "\t", &fields), *first = strtok_s(nullptr, "\t", &fields);
        if (!strcmp(name, "file"))
            is_sound = MultiByteToWideChar(CP_UTF8, 0, first, -1, way.file, LONGEST);
        else if (!strcmp(name, "entry"))
            is_sound = detail::succeeded(api, api->AddSessionConfigEntry(options, first, fields));
        else if (!strcmp(name, "level"))
            is_sound = detail::succeeded(api, api->SetSessionGraphOptimizationLevel(options, detail::level_named(first)));
        else if (!strcmp(name, "adapter"))
            way.on_directml = detail::succeeded(api, api->DisableMemPattern(options))
                && detail::succeeded(api, OrtSessionOptionsAppendExecutionProvider_DML(options, atoi(first)));
        else
            is_sound = false;
    }
    if (!way.on_directml || !*way.file)
        lstrcpynW(way.file, model, LONGEST);
    return way;
}

}  // namespace gpu_policy
