/* Records a program's calls of onnxruntime's C API, from inside its process.
 *
 * The launcher loads it into the program, and it loads itself into each process that the program
 * starts. It waits for a DLL that has that API, and puts its own functions into that one's table.
 * DMLBISECT_RECORDING names the folder of the recording.
 */
#define COBJMACROS
#define INITGUID
#define WIDL_C_INLINE_WRAPPERS
#define _WIN32_WINNT 0x0A00
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include <d3d12.h>
#include <dxgi.h>
#include <psapi.h>

/* Each of these needs those before it. */
#include "api.h"
#include "inject.h"
#include "redirect.h"
#include "journal.h"
#include "objects.h"
#include "tensors.h"
#include "cures.h"
#include "options.h"
#include "sessions.h"
#include "runs.h"

extern IMAGE_DOS_HEADER __ImageBase;

/* Each hook has its slot, the first release that has that slot, and what it does. */
#define ON real[slot](SAME)
#define NOTE(name, kinds) record_call(name, kinds, (Word[]){SAME}); return ON
#define HOOKS(X) \
    X(7, 12, return open_session(slot, b, 0, 0, c, d, SAME)) \
    X(8, 12, return open_session(slot, 0, b, c, d, e, SAME)) \
    X(168, 12, return open_session(slot, b, 0, 0, c, e, SAME)) \
    X(169, 12, return open_session(slot, 0, b, c, d, f, SAME)) \
    X(95, 12, close_session(a); return ON) \
    X(9, 12, return run(slot, 0, SAME)) \
    X(260, 16, return run(slot, 0, SAME)) \
    X(133, 12, return run(slot, c, SAME)) \
    X(134, 12, Word failed = ON; if (!failed) LOCKED forget(*(Word *)b); return failed) \
    X(135, 12, LOCKED forget(a); return ON) \
    X(136, 12, bind_input(a, b, c); return ON) \
    X(137, 12, LOCKED put(&find(a)->outputs, (char *)b, c, TRUE); return ON) \
    X(138, 12, LOCKED put(&find(a)->outputs, (char *)b, 0, TRUE); return ON) \
    X(141, 12, LOCKED clear(&find(a)->inputs); return ON) \
    X(142, 12, LOCKED clear(&find(a)->outputs); return ON) \
    X(12, 12, return cloned(ON, a, (Word *)b)) \
    X(100, 12, LOCKED forget(a); NOTE("release", "n")) \
    X(23, 12, NOTE("optimisation", "nn")) \
    X(79, 12, NOTE("denotations", "nsn")) \
    X(124, 12, NOTE("free_dims", "nsn")) \
    X(130, 12, NOTE("config", "nss")) \
    X(11, 12, NOTE("saves", "n")) \
    X(28, 12, NOTE("AddCustomOpDomain", "n")) \
    X(29, 12, NOTE("RegisterCustomOpsLibrary", "n")) \
    X(228, 14, NOTE("RegisterCustomOpsLibrary", "n")) \
    X(150, 12, NOTE("AddInitializer", "n")) \
    X(210, 12, NOTE("AddExternalInitializers", "n")) \
    X(279, 18, NOTE("AddExternalInitializersFromFilesInMemory", "n")) \
    X(305, 22, NOTE("SetEpSelectionPolicy", "n")) \
    X(283, 20, NOTE("adapter", "")) \
    X(216, 12, return with_provider(ON, a, b, c, d, e)) \
    X(304, 22, Word failed = ON; \
      return failed ? failed : with_provider(0, a, CALL(real[DEVICE_PROVIDER], *(Word *)c), e, f, g)) \
    X(400, 12, return with_directml(ON, a, b, 0, 0)) \
    X(401, 12, return with_directml(ON, a, -1, 0, c)) \
    X(405, 17, return with_directml(ON, a, -1, b ? *(int *)b : 0, 0))
#define DEFINE(number, first, ...) \
    static Word hook##number(ARGUMENTS) { const int slot = number; __VA_ARGS__; }
HOOKS(DEFINE)

static void note_runtime(const char *name, HMODULE library, const char *version)
{
    static wchar_t path[PATH];
    GetModuleFileNameW(library, path, PATH - 1);
    begin(&calls, name), text(version), wide_text(path), end();
}

/* Takes over the table of a library, if it is the first of this process that has DirectML. */
static void start(HMODULE library, Function get_base)
{
    static HMODULE seen[8];
    static int count;
    for (int n = 0; n < count; n++)
        if (seen[n] == library)
            return;
    if (count == ARRAYSIZE(seen) || (!count && !open_journal()))
        return;
    seen[count++] = library;
    Function *base = (Function *)CALL(get_base, 0), *own = NULL, *dml = NULL;
    const char *version = (const char *)CALL(base[1], 0);
    int minor = version[0] == '1' ? atoi(version + 2) : 99;
    if (minor >= 12 && !table)
        own = (Function *)CALL(base[0], 12);
    Word failed = own ? CALL(own[PROVIDER_API], "DML", minor, &dml) : 0;
    if (failed)
        CALL(own[RELEASE_STATUS], failed);
    note_runtime(dml ? "version" : "passed over", library, version);
    if (!dml)
        return;
    table = own, started = now(), read_cures();
    memcpy(real, table, sizeof(Function) * (minor >= 22 ? DEVICE_PROVIDER + 1 : SYNC_INPUTS + 1));
    real[DML_RESOURCE] = dml[DML_RESOURCE - DML];
#define INSTALL(slot, first, ...) \
    if (minor >= first) { \
        Function *place = slot < DML ? table + slot : dml + (slot - DML); \
        real[slot] = *place, overwrite(place, &(Function){hook##slot}, sizeof(Function)); \
    }
    HOOKS(INSTALL)
}

static Word get_base(Word a, Word b, Word c, Function original)
{
    HMODULE library; /* It has to stay, since the recorder keeps its functions. */
    DWORD how = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    if (GetModuleHandleExW(how, (wchar_t *)original, &library))
        LOCKED start(library, original);
    return CALL(original, 0);
}

static Word by_index(Word options, Word index, Word c, Function original)
{
    return with_directml(CALL(original, options, index), options, index, 0, 0);
}

static Word by_device(Word options, Word device, Word queue, Function original)
{
    return with_directml(CALL(original, options, device, queue), options, -1, 0, queue);
}

/* Child processes. */

static BOOL with_recorder(BOOL is_made, DWORD flags, PROCESS_INFORMATION *child)
{
    wchar_t self[PATH];
    if (is_made && GetModuleFileNameW((HMODULE)&__ImageBase, self, PATH))
        inject(child, self);
    if (is_made && !(flags & CREATE_SUSPENDED))
        ResumeThread(child->hThread);
    return is_made;
}

#define STARTER(kind) \
    static BOOL WINAPI start_child##kind(void *a, void *b, void *c, void *d, BOOL e, DWORD flags, \
                                         void *g, void *h, void *i, PROCESS_INFORMATION *child) \
    { \
        return with_recorder(CreateProcess##kind(a, b, c, d, e, flags | CREATE_SUSPENDED, g, h, i, child), flags, child); \
    }
STARTER(A)
STARTER(W)

/* Modules. Windows' loader lets only one thread in here. */

static void each_module(void (*visit)(char *module))
{
    enum { MOST = 4096 };
    HMODULE *modules = malloc(MOST * sizeof(HMODULE));
    DWORD size = 0;
    if (modules && K32EnumProcessModules(GetCurrentProcess(), modules, MOST * sizeof(HMODULE), &size))
        for (DWORD n = 0; n < min(size / sizeof(HMODULE), MOST); n++)
            visit((char *)modules[n]);
    free(modules);
}

static char *kernel32, *kernelbase;

static void redirect_in(char *module)
{
    if (module != (char *)&__ImageBase && module != kernel32 && module != kernelbase)
        redirect_imports(module);
}

/* Returns the module's OrtGetApiBase. Python's own module has a recorder of its own. */
static Function redirect_runtime(char *module)
{
    if (!export_of(module, "OrtGetApiBase") || export_of(module, "PyInit_onnxruntime_pybind11_state"))
        return NULL;
    redirect_export(module, "OrtSessionOptionsAppendExecutionProvider_DML", by_index);
    redirect_export(module, "OrtSessionOptionsAppendExecutionProviderEx_DML", by_device);
    return redirect_export(module, "OrtGetApiBase", get_base);
}

/* A library that came with the program is ready, and may have handed out its table already. */
static void take_over(char *module)
{
    Function original = redirect_runtime(module);
    if (original)
        get_base(0, 0, 0, original);
}

typedef struct { ULONG flags; void *path, *name; char *module; ULONG size; } Notification;
enum { LOADED = 1 };

static void CALLBACK on_module(ULONG reason, const Notification *about, void *unused)
{
    if (reason != LOADED) {
        for (int n = 0; n < redirect_count; n++)
            if ((Word)redirects[n].original - (Word)about->module < about->size)
                redirects[n--] = redirects[--redirect_count];
    } else if (redirect_runtime(about->module))
        each_module(redirect_in);
    else
        redirect_in(about->module);
}

BOOL WINAPI _DllMainCRTStartup(HMODULE self, DWORD reason, void *unused)
{
    static void *cookie;
    static wchar_t mark[PATH];
    if (reason != DLL_PROCESS_ATTACH || !GetEnvironmentVariableW(L"DMLBISECT_RECORDING", folder, PATH - 512))
        return TRUE;
    CreateDirectoryW(in_folder(mark, L"loaded"), NULL);
    kernel32 = (char *)GetModuleHandleW(L"kernel32.dll"), kernelbase = (char *)GetModuleHandleW(L"kernelbase.dll");
    for (int n = 0; n < 2; n++) {
        HMODULE system = (HMODULE)(n ? kernelbase : kernel32);
        redirect(GetProcAddress(system, "CreateProcessA"), start_childA);
        redirect(GetProcAddress(system, "CreateProcessW"), start_childW);
    }
    each_module(take_over);
    each_module(redirect_in);
    Function watch = (Function)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    CALL(watch, 0, on_module, NULL, &cookie);
    return TRUE;
}
